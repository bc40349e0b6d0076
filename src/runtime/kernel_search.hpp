// Looks for a kernel in the caches and bundles.
#pragma once

#include "runtime/kernel_key.hpp"

namespace tilemint::runtime {

struct FoundKernel {
  cache::Key asked;  ///< The kernel may be of another compiler.
  CompiledKernel kernel;
};

class KernelSearch {
 public:
  explicit KernelSearch(const KernelRequest& request) : request_(request) {}

  /// A bundle's entries serve whichever compiler made them, and where this process cannot compile so do those of the
  /// folders; but not if the driver could not load them.
  std::optional<FoundKernel> find();

  /// The major version of CUDA of an entry that was passed over for that reason, or 0.
  [[nodiscard]] int too_new_major() const { return too_new_major_; }

 private:
  /// The key that the entry's lookups give now, if they can be repeated. The entry is taken if it serves.
  std::optional<cache::Key> consider(cache::Entry&& entry, bool is_bundled, bool only_if_exact);

  const KernelRequest& request_;
  std::optional<FoundKernel> found_;
  int too_new_major_ = 0;
};

}  // namespace tilemint::runtime
