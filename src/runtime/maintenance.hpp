#pragma once

#include <system_error>

#include "base/fail.hpp"
#include "runtime/layers.hpp"
#include "tilemint/kernel.hpp"

namespace tilemint::runtime {

/// Returns f(the writable store) for a call that is about the cache itself, and for which its faults are therefore
/// errors.
template <class F>
auto with_cache(F f) {
  const cache::Store store = writable_store();
  const fs::path& root = store.folder().root();
  if (root.empty()) refuse("there is no cache folder; name one in TILEMINT_CACHE_DIR");
  try {
    if (fs::exists(root) && !store.folder().trusts(root))
      fail(Status::file_error, "{} cannot serve as a cache: any user can write to it, or it is not a folder",
           root.string());
    return f(store);
  } catch (const std::system_error& error) {
    fail(Status::file_error, "{}", error.what());
  }
}

/// The part of flush_cache that is for kernels.
void flush_kernels(const std::vector<Binary>& binaries);

}  // namespace tilemint::runtime
