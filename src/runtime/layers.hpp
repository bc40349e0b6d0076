// The writable cache, and behind it the read-only folders and bundles.
#pragma once

#include <functional>
#include <map>

#include "cache/bundle.hpp"
#include "cache/store.hpp"

namespace tilemint::runtime {

cache::Store writable_store();

struct Layer {
  cache::Store store{{}};                        ///< Empty for a bundle.
  std::multimap<Digest, cache::Entry> entries;   ///< A bundle's, by their content.
  std::map<std::string, cache::Record> records;  ///< A bundle's, by their file names.
};

/// The read-only ones. A bundle is read at its first use; a fault of it is a warning, and leaves it empty.
const std::vector<const Layer*>& read_only_layers();

/// Gets an entry, and whether it serves any compiler, as those of bundles do. Returns true to end the search.
using VisitEntry = std::function<bool(cache::Entry&&, bool is_bundled)>;

/// Visits the entries whose keys begin so, layer by layer. Returns whether the search was ended.
bool find_entries(const cache::Prefix& prefix, const VisitEntry& visit);

/// The same for those with the key's content, among which an entry of that very key comes first in its layer.
bool find_entries(const cache::Key& key, const VisitEntry& visit);

/// Whether another process with these settings would find a kernel of this key.
bool is_stored(const cache::Key& key);

/// Removes the kernels that include a template which has changed, with a warning, and returns their number.
std::size_t drop_stale_kernels(cache::Bundle& bundle, const fs::path& path);

}  // namespace tilemint::runtime
