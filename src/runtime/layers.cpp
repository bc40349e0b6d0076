#include "runtime/layers.hpp"

#include <algorithm>

#include "base/counters.hpp"
#include "base/immortal.hpp"
#include "base/log.hpp"
#include "base/once_table.hpp"
#include "base/text.hpp"
#include "runtime/compiled_kernel.hpp"
#include "tilemint/info.hpp"

namespace tilemint::runtime {
namespace {

Layer open_layer(const fs::path& path) {
  Layer layer;
  std::error_code error;
  if (fs::is_directory(path, error)) {
    layer.store = cache::Store(path);
    return layer;
  }
  try {
    cache::Bundle bundle = cache::read_bundle(path);
    drop_stale_kernels(bundle, path);
    for (cache::Entry& entry : bundle.entries) layer.entries.emplace(Digest(entry.key.content), std::move(entry));
    for (cache::Record& record : bundle.records) layer.records[record.file_name()] = std::move(record);
  } catch (const cache::Unreadable& why) {
    ++live_counters.faults;
    log(LogLevel::warn, "ignoring the bundle {}: {}", path.string(), why.what());
  }
  return layer;
}

/// `in_folder` searches a store. A bundle's entries are taken from `first` on, for as long as they match.
template <class InFolder, class Matches>
bool search_layers(const InFolder& in_folder, const Digest& first, const Matches& matches, const VisitEntry& visit) {
  const std::vector<const Layer*>& layers = read_only_layers();
  const auto visit_stored = [&](cache::Entry&& entry) {
    const bool is_imported = entry.key.compiler == Digest{};
    return visit(std::move(entry), is_imported);
  };
  return in_folder(writable_store(), visit_stored) || std::ranges::any_of(layers, [&](const Layer* layer) {
           for (auto at = layer->entries.lower_bound(first); at != layer->entries.end() && matches(at->first); ++at) {
             if (visit(cache::Entry(at->second), true)) return true;
           }
           return in_folder(layer->store, visit_stored);
         });
}

}  // namespace

cache::Store writable_store() {
  const Settings& now = settings();
  return cache::Store(now.cache_dir, now.cache_size);
}

const std::vector<const Layer*>& read_only_layers() {
  const Settings& now = settings();
  return immortal<OnceTable<const Settings*, std::vector<const Layer*>>>().get(&now, [&] {
    std::vector<const Layer*> layers;
    for (const fs::path& path : now.cache_path) {
      std::error_code error;
      const std::pair version{path,
                              fs::is_directory(path, error) ? fs::file_time_type{} : fs::last_write_time(path, error)};
      layers.push_back(&immortal<OnceTable<std::pair<fs::path, fs::file_time_type>, Layer>>().get(
          version, [&] { return open_layer(path); }));
    }
    return layers;
  });
}

bool find_entries(const cache::Prefix& prefix, const VisitEntry& visit) {
  return search_layers(
      [&](const cache::Store& store, const auto& each) { return store.find_each(prefix, each); },
      cache::first_with(prefix),
      [&](const Digest& content) { return std::equal(prefix.begin(), prefix.end(), content.bytes.begin()); }, visit);
}

bool find_entries(const cache::Key& key, const VisitEntry& visit) {
  const auto in_folder = [&](const cache::Store& store, const auto& each) {
    std::optional<cache::Entry> exact = store.find(key);
    return (exact && each(std::move(*exact))) || store.find_each(key.content, each);
  };
  return search_layers(
      in_folder, key.content, [&](const Digest& content) { return content == key.content; }, visit);
}

bool is_stored(const cache::Key& key) {
  return find_entries(key, [&](cache::Entry&& entry, bool is_bundled) { return is_bundled || entry.key == key; });
}

std::size_t drop_stale_kernels(cache::Bundle& bundle, const fs::path& path) {
  const std::size_t all = bundle.entries.size();
  const std::size_t stale = bundle.templates == templates_hash() ? 0 : std::erase_if(bundle.entries, is_stale);
  if (stale == 0) return 0;
  warn_once(path,
            fmt::format("{} of the {} kernels of the bundle {} are stale: tilemint {} made them from other templates "
                        "than this library ({}) has. Its {}tuning results still serve. To rebuild it: tilemint cache "
                        "export NEW --list {}",
                        stale, all, path.string(), bundle.version, version(), stale < all ? "other kernels and " : "",
                        shell_quoted(path.native())));
  return stale;
}

}  // namespace tilemint::runtime
