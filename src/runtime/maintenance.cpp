// The public calls that inspect, verify, prune and flush the writable cache.
#include "runtime/maintenance.hpp"

#include "base/counters.hpp"
#include "base/log.hpp"
#include "base/os/filesystem.hpp"
#include "base/os/interrupt.hpp"
#include "base/values.hpp"
#include "cache/record_store.hpp"
#include "runtime/background.hpp"
#include "runtime/kernel_cache.hpp"
#include "runtime/tuner/results.hpp"
#include "tilemint/cache.hpp"

namespace tilemint {
namespace {

Contents count(const std::vector<cache::Store::Listed>& entries) {
  Contents contents;
  for (const cache::Store::Listed& entry : entries) {
    contents.kernels += runtime::is_list(entry.path.native()) ? 0 : 1;
    contents.bytes += entry.bytes;
  }
  return contents;
}

bool remove_unless_newer(const fs::path& record) {
  try {
    cache::read_record(record);
  } catch (const cache::Unreadable& why) {
    if (why.is_newer) {
      log(LogLevel::warn, "the tuning record {} is left alone: {}", record.string(), why.what());
      return false;
    }
  }
  return fs::remove(record);
}

std::uint64_t quarantine_damaged_records(const cache::Folder& folder) {
  std::uint64_t damaged = 0;
  for (const fs::path& path : cache::list_records(folder)) {
    const cache::ProcessLock lock = folder.lock_for_writing();
    try {
      cache::read_record(path);
    } catch (const cache::Unreadable& why) {
      log(LogLevel::warn, "the tuning record {} is {}: {}", path.string(), why.is_newer ? "left alone" : "renamed",
          why.what());
      if (why.is_newer) continue;
      cache::quarantine(path);
      ++damaged;
    }
  }
  return damaged;
}

/// Those that another process would not find.
std::vector<const runtime::CompiledKernel*> missing_from_disk(const std::vector<Binary>& binaries) {
  std::vector<const runtime::CompiledKernel*> missing;
  for (const Binary& binary : binaries) {
    check_interrupt_in_loop();
    const runtime::CompiledKernel& kernel_code = runtime::kernel_with_key(binary.key);
    if (!runtime::is_stored(kernel_code.key)) missing.push_back(&kernel_code);
  }
  return missing;
}

}  // namespace

void runtime::flush_kernels(const std::vector<Binary>& binaries) {
  if (settings().cache_dir.empty() || settings().line_info) return;
  // Room for one may be made by evicting another that was used earlier, which is then the newest when it is put back.
  for (int round = 0;; ++round) {
    const std::vector<const CompiledKernel*> missing = missing_from_disk(binaries);
    if (missing.empty()) return;
    if (round == 3) {
      std::uint64_t bytes = 0;
      for (const Binary& binary : binaries) bytes += cache::encoded_bytes(to_entry(kernel_with_key(binary.key)));
      fail(Status::file_error,
           "the cache cannot keep {} of these {} kernels: they have {} bytes, and TILEMINT_CACHE_SIZE is {}, of which "
           "eviction leaves nine tenths",
           missing.size(), binaries.size(), bytes, settings().cache_size);
    }
    try {
      for (const CompiledKernel* kernel_code : missing) writable_store().put_or_throw(to_entry(*kernel_code));
    } catch (const std::system_error& error) {
      fail(Status::file_error, "the kernels were compiled, but are not in the cache: {}", error.what());
    }
  }
}

void flush_cache(const std::vector<Binary>& binaries) {
  runtime::flush_kernels(binaries);
  try {
    runtime::save_unsaved_records();
  } catch (const std::system_error& error) {
    fail(Status::file_error, "the tuning results are not in the cache: {}", error.what());
  }
}

Counters counters() {
  const LiveCounters& live = live_counters;
  return {.hits = live.hits,
          .misses = live.misses,
          .compiles = live.compiles,
          .compile_seconds = static_cast<double>(live.compile_us) / 1e6,
          .wait_seconds = static_cast<double>(live.wait_us) / 1e6,
          .evictions = live.evictions,
          .faults = live.faults,
          .stand_ins = live.stand_ins,
          .pending = runtime::count_pending(),
          .tunings = live.tunings};
}

Contents cache_contents() {
  return runtime::with_cache([](const cache::Store& store) {
    Contents contents = count(store.list());
    contents.tuning_records = cache::list_records(store.folder()).size();
    return contents;
  });
}

Contents verify_cache() {
  return runtime::with_cache([](const cache::Store& store) {
    std::vector<cache::Store::Listed> damaged;
    for (const cache::Store::Listed& entry : store.list()) {
      check_interrupt_in_loop();
      std::string fault;
      if (cache::Store::read(entry.path, fault) || fault.empty()) continue;
      const bool stays = cache::starts_newer_entry(peek_file(entry.path, 16));
      log(LogLevel::warn, "the cache entry {} is {}: {}", entry.path.string(), stays ? "left alone" : "removed", fault);
      if (stays) continue;
      fs::remove(entry.path);
      damaged.push_back(entry);
    }
    Contents contents = count(damaged);
    contents.kernels = damaged.size();
    contents.tuning_records = quarantine_damaged_records(store.folder());
    return contents;
  });
}

Contents prune_cache(std::optional<std::uint64_t> bytes) {
  return runtime::with_cache(
      [&](const cache::Store& store) { return count(store.shrink_to(bytes.value_or(settings().cache_size))); });
}

Contents clear_cache(bool with_tuning_records) {
  Contents removed = prune_cache(0);
  if (!with_tuning_records) return removed;
  runtime::with_cache([&](const cache::Store& store) {
    for (const fs::path& path : cache::list_records(store.folder()))
      removed.tuning_records += remove_unless_newer(path) ? 1 : 0;
  });
  renew_settings();
  return removed;
}

std::uint64_t parse_size(std::string_view text) {
  try {
    return read_bytes(text);
  } catch (const Error& error) {
    refuse("the size is '{}', but {}", text, error.what());
  }
}

}  // namespace tilemint
