#include "runtime/tuner/results.hpp"

#include <set>
#include <system_error>

#include "base/access.hpp"
#include "base/counters.hpp"
#include "base/immortal.hpp"
#include "base/log.hpp"
#include "base/once_table.hpp"
#include "cache/record_store.hpp"
#include "compiler/toolkit.hpp"
#include "runtime/layers.hpp"
#include "runtime/lowering.hpp"
#include "runtime/state.hpp"

namespace tilemint::runtime {
namespace {

constexpr std::string_view before_flags = " with ";

/// The names of the files, so that a problem without a record costs no look at the disk.
struct Index {
  std::mutex mutex;
  const Settings* listed_for = nullptr;
  std::set<std::string> names;
  std::map<std::pair<fs::path, std::string>, cache::Record> unsaved;  ///< By the cache folder and the file's name.

  void refresh() {
    const Settings& now = settings();
    if (listed_for == &now) return;
    names.clear();
    const auto add_files = [&](const cache::Store& store) {
      for (const fs::path& path : cache::list_records(store.folder())) names.insert(path.filename());
    };
    add_files(writable_store());
    for (const Layer* layer : read_only_layers()) {
      add_files(layer->store);
      for (const auto& [name, record] : layer->records) names.insert(name);
    }
    for (const auto& [key, record] : unsaved) names.insert(key.second);
    listed_for = &now;
  }
};

template <class F>
auto with_index(F f) {
  auto& index = immortal<Index>();
  const std::lock_guard lock(index.mutex);
  index.refresh();
  return f(index);
}

}  // namespace

std::string name_of(std::string_view configuration, const Flags& flags) {
  return fmt::format("{}{}{}", configuration, flags.name.empty() ? "" : before_flags, flags.name);
}

cache::Record empty_record(std::string problem, const Target& target) {
  std::string lowering = uses_wgmma(target) ? "hopper" : uses_tma(target) ? "mma_sync" : "portable";
  if (settings().lowering == Lowering::cuda_tile) lowering += ", cuda_tile";
  if (settings().debug) lowering += ", debug";
  // Plans are the same for an architecture and for its family.
  std::string name = target.capability >= 100 ? fmt::format("sm_{}", target.capability) : target.name();
  return {std::move(problem), std::move(name), target.sm_count, std::move(lowering)};
}

cache::Run empty_run(Device device, std::string source, const Kernel* own) {
  const bool is_for_cuda_tile = own != nullptr && state_of(*own).source->sources.outline.uses_cuda_tile;
  const compiler::Toolkit& toolkit =
      is_for_cuda_tile ? compiler::cuda_tile_toolkit() : compiler::toolkit(device.target());
  std::string compiler;
  if (toolkit.nvrtc) compiler = fmt::format("NVRTC {} {:.8}", toolkit.nvrtc->major, toolkit.nvrtc->identity.hex());
  if (toolkit.assembler) compiler += fmt::format(", tileiras {:.8}", toolkit.assembler->identity.hex());
  return {device.name(), std::move(source), std::move(compiler)};
}

bool has_records() {
  return with_index([](const Index& index) { return !index.names.empty(); });
}

cache::Record load_record(cache::Record empty, bool afresh) {
  const std::string name = empty.file_name();
  const bool is_known = with_index([&](const Index& index) {
    if (const auto own = index.unsaved.find({settings().cache_dir, name}); own != index.unsaved.end())
      empty.merge(own->second);
    return index.names.contains(name);
  });
  if (!is_known && !afresh) return empty;
  const auto add_file = [&](const cache::Store& store) {
    if (const auto stored = cache::find_record(store.folder(), name)) empty.merge(*stored);
  };
  for (const Layer* layer : read_only_layers()) {
    add_file(layer->store);
    if (const auto bundled = layer->records.find(name); bundled != layer->records.end()) empty.merge(bundled->second);
  }
  add_file(writable_store());
  if (!empty.runs.empty()) with_index([&](Index& index) { index.names.insert(name); });
  return empty;
}

void save_record(const cache::Record& record) {
  const cache::Store store = writable_store();
  const fs::path& root = store.folder().root();
  bool is_saved = false;
  try {
    if (!root.empty()) cache::merge_record(store.folder(), record);
    is_saved = !root.empty();
  } catch (const std::system_error& error) {
    ++live_counters.faults;
    warn_once(store.folder().tuning(), fmt::format("tuning results stay in memory only: {}", error.what()));
  }
  with_index([&](Index& index) {
    index.names.insert(record.file_name());
    if (!is_saved) index.unsaved[{root, record.file_name()}] = record;
  });
}

void save_unsaved_records() {
  const cache::Store store = writable_store();
  for (const auto& [key, record] : with_index([](const Index& index) { return index.unsaved; })) {
    if (!key.first.empty() && key.first == store.folder().root()) cache::merge_record(store.folder(), record);
  }
}

const cache::Run* nearest_run(const cache::Record& record, const cache::Run& wanted) {
  const auto rank = [&](const cache::Run& run) {
    return std::tuple(run.source == wanted.source, run.compiler == wanted.compiler, run.time);
  };
  const cache::Run* nearest = nullptr;
  for (const cache::Run& run : record.runs) {
    if (run.gpu == wanted.gpu && (nearest == nullptr || rank(run) > rank(*nearest))) nearest = &run;
  }
  return nearest;
}

std::optional<Choice> choice_of(const cache::Record& record, const cache::Run& run) {
  if (run.best == run.baseline) return std::nullopt;
  const std::size_t end = run.best.rfind(before_flags);
  const auto flags = find_flags(end == std::string::npos ? "" : run.best.substr(end + before_flags.size()), record);
  return flags ? std::optional(Choice{run.best.substr(0, end), *flags}) : std::nullopt;
}

}  // namespace tilemint::runtime
