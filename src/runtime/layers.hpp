// The writable cache, and behind it the read-only folders and bundles.
#pragma once

#include <map>

#include "cache/bundle.hpp"
#include "cache/store.hpp"

namespace tilemint::runtime {

cache::Store writable_store();

struct Layer {
  cache::Store store{{}};                        ///< Empty for a bundle.
  std::map<Digest, cache::Entry> entries;        ///< A bundle's, by their content.
  std::map<std::string, cache::Record> records;  ///< A bundle's, by their file names.
};

/// The read-only ones. A bundle is read at its first use; a fault of it is a warning, and leaves it empty.
const std::vector<const Layer*>& read_only_layers();

/// A bundle's entries serve whichever compiler made them, and with `any_compiler` so do those of the folders.
std::optional<cache::Entry> find_entry(const cache::Key& key, bool any_compiler);

/// Removes the kernels that include a template which has changed, with a warning, and returns their number.
std::size_t drop_stale_kernels(cache::Bundle& bundle, const fs::path& path);

}  // namespace tilemint::runtime
