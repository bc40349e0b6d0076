#include "runtime/layers.hpp"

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
    for (cache::Entry& entry : bundle.entries) layer.entries[entry.key.content] = std::move(entry);
    for (cache::Record& record : bundle.records) layer.records[record.file_name()] = std::move(record);
  } catch (const cache::Unreadable& why) {
    ++live_counters.faults;
    log(LogLevel::warn, "ignoring the bundle {}: {}", path.string(), why.what());
  }
  return layer;
}

std::optional<cache::Entry> find_in(const cache::Store& store, const cache::Key& key, bool any_compiler) {
  if (auto entry = store.find(key)) return entry;
  if (auto imported = store.find({key.content, {}})) return imported;
  return any_compiler ? store.find_any(key.content) : std::nullopt;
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

std::optional<cache::Entry> find_entry(const cache::Key& key, bool any_compiler) {
  const std::vector<const Layer*>& layers = read_only_layers();
  if (auto entry = find_in(writable_store(), key, any_compiler)) return entry;
  for (const Layer* layer : layers) {
    if (const auto bundled = layer->entries.find(key.content); bundled != layer->entries.end()) return bundled->second;
    if (auto entry = find_in(layer->store, key, any_compiler)) return entry;
  }
  return std::nullopt;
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
