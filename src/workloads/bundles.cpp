// The public calls that make and open bundles.
#include <algorithm>
#include <set>

#include "base/access.hpp"
#include "base/log.hpp"
#include "base/os/filesystem.hpp"
#include "base/os/interrupt.hpp"
#include "base/text.hpp"
#include "cache/record_store.hpp"
#include "dispatch/problem.hpp"
#include "runtime/kernel_cache.hpp"
#include "runtime/maintenance.hpp"
#include "runtime/tuner/results.hpp"
#include "tilemint/cache.hpp"
#include "tilemint/info.hpp"
#include "workloads/warm_up.hpp"

namespace tilemint {
namespace {

Contents contents_of(const cache::Bundle& bundle) {
  Contents contents{.kernels = bundle.entries.size(),
                    .tuning_records = bundle.records.size(),
                    .problems = static_cast<std::uint64_t>(std::ranges::count(bundle.problems, '\n'))};
  for (const cache::Entry& entry : bundle.entries) contents.bytes += cache::encoded_bytes(entry);
  return contents;
}

/// Refuses a file that may not be replaced, and gives the number of kernels in one that may.
std::size_t check_destination(const fs::path& path) {
  std::error_code error;
  if (!fs::exists(path, error) || (is_file(path) && fs::is_empty(path, error))) return 0;
  if (!is_bundle(path)) refuse("{} exists and is not a bundle, so it is not overwritten", path.string());
  try {
    return cache::read_bundle(path).entries.size();
  } catch (const cache::Unreadable& why) {
    if (why.is_newer) refuse("the bundle {} is not overwritten: {}", path.string(), why.what());
    return 0;
  }
}

cache::Bundle empty_bundle() { return {std::string(version()), runtime::templates_hash(), "", {}, {}}; }

Contents write_bundle(const fs::path& path, const cache::Bundle& bundle, std::size_t old_kernels) {
  if (bundle.entries.empty() && old_kernels > 0)
    refuse("the bundle {} has {} kernels, and is not replaced by one that has none", path.string(), old_kernels);
  const std::string bytes = cache::encode(bundle);
  if (bytes.size() > cache::max_bundle_bytes)
    refuse("the bundle would have {} bytes, and the limit is 4 GiB", bytes.size());
  check_interrupt();
  replace_users_file(path, bytes);
  return contents_of(bundle);
}

/// Where several compilers of one major version made a kernel, the one that was used last.
void add_entries(const cache::Store& store, cache::Bundle& bundle) {
  std::vector<cache::Store::Listed> listed = store.list();
  std::ranges::sort(listed, std::greater(), &cache::Store::Listed::used);
  std::set<std::pair<Digest, int>> contents;
  std::set<std::string> lines;
  for (const cache::Store::Listed& file : listed) {
    check_interrupt_in_loop();
    std::string fault;
    const std::optional<cache::Entry> entry = cache::Store::read(file.path, fault);
    if (!fault.empty()) log(LogLevel::warn, "the cache entry {} is left out: {}", file.path.string(), fault);
    if (!entry) continue;
    for (const std::string_view line : split(runtime::problems_in(*entry), "\n")) lines.emplace(line);
    const std::optional<runtime::CompiledKernel> kernel = runtime::from_entry(entry);
    if (kernel && contents.emplace(entry->key.content, kernel->cuda_major).second) bundle.entries.push_back(*entry);
  }
  lines.erase("");
  for (const std::string& line : lines) bundle.problems.append(line) += '\n';
}

/// Whether the store has the same kernel, under the same key, from an earlier major version of CUDA.
bool has_for_older_drivers(const cache::Store& store, const cache::Entry& entry) {
  const std::optional<runtime::CompiledKernel> stored = runtime::from_entry(store.find(entry.key));
  const std::optional<runtime::CompiledKernel> given = stored ? runtime::from_entry(entry) : std::nullopt;
  return given && stored->cuda_major < given->cuda_major;
}

}  // namespace

cache::Bundle workloads::open_bundle(const fs::path& path) {
  try {
    return cache::read_bundle(path);
  } catch (const cache::Unreadable& why) {
    fail(Status::file_error, "cannot use the bundle {}: {}", path.string(), why.what());
  }
}

bool is_bundle(const fs::path& path) { return cache::starts_bundle(peek_file(path, 8)); }

Contents export_bundle(const fs::path& path) {
  const std::size_t old_kernels = check_destination(path);
  cache::Bundle bundle = empty_bundle();
  runtime::with_cache([&](const cache::Store& store) {
    add_entries(store, bundle);
    for (const fs::path& file : cache::list_records(store.folder())) {
      if (auto record = cache::find_record(store.folder(), file.filename()))
        bundle.records.push_back(std::move(*record));
    }
  });
  if (bundle.entries.empty() && bundle.records.empty() && bundle.problems.empty())
    refuse("the cache, {}, is empty; compile into it first, or export a list of problems",
           settings().cache_dir.string());
  return write_bundle(path, bundle, old_kernels);
}

Contents export_bundle(const fs::path& path, const std::vector<Problem>& problems, const std::vector<Target>& targets,
                       const CompileCallback& each) {
  const std::size_t old_kernels = check_destination(path);
  if (problems.empty()) refuse("the list of problems for the bundle {} is empty", path.string());
  if (targets.empty()) refuse("a bundle of problems needs at least one target");
  cache::Bundle bundle = empty_bundle();
  bundle.problems = workloads::lines_of(problems);
  std::set<Digest> contents;
  std::set<std::string> recorded;
  for (const Target& target : targets) {
    workloads::compile_all(problems, target, each);
    for (const Kernel& kernel : distinct_kernels(problems, target)) {
      bool compiled = false;
      const runtime::CompiledKernel& built =
          runtime::get_or_compile(state_of(kernel), target, runtime::variant_of(state_of(kernel)), compiled);
      if (contents.insert(built.key.content).second) bundle.entries.push_back(runtime::to_entry(built));
    }
    const auto add_record = [&](const detail::AnyProblem& problem) {
      check_interrupt_in_loop();
      cache::Record record = runtime::load_record(runtime::empty_record(problem.line(), target));
      if (!record.runs.empty() && recorded.insert(record.file_name()).second)
        bundle.records.push_back(std::move(record));
    };
    for (std::size_t i = 0; i < problems.size() && runtime::has_records(); ++i)
      state_of(problems[i]).for_each(add_record);
  }
  return write_bundle(path, bundle, old_kernels);
}

Contents import_bundle(const fs::path& path) {
  cache::Bundle bundle = workloads::open_bundle(path);
  const std::size_t stale_kernels = runtime::drop_stale_kernels(bundle, path);
  Contents contents = contents_of(bundle);
  contents.stale_kernels = stale_kernels;
  if (!bundle.problems.empty()) bundle.entries.push_back(runtime::list_entry(bundle.problems));
  std::uint64_t bytes = 0;
  for (const cache::Entry& entry : bundle.entries) bytes += cache::encoded_bytes(entry);
  // Making room frees a tenth of the cache at a time, which must not be what has just been added.
  if (const std::uint64_t limit = settings().cache_size; bytes > limit - limit / 10) {
    refuse(
        "the bundle {} has {} bytes, more than nine tenths of a TILEMINT_CACHE_SIZE of {}; raise that, or name the "
        "bundle in TILEMINT_CACHE_PATH",
        path.string(), bytes, limit);
  }
  runtime::with_cache([&](const cache::Store& store) {
    for (const cache::Record& record : bundle.records) cache::merge_record(store.folder(), record);
    for (cache::Entry& entry : bundle.entries) {
      check_interrupt_in_loop();
      if (!runtime::is_list(entry.key.text())) entry.key.compiler = {};
      if (!has_for_older_drivers(store, entry)) store.put_or_throw(entry);
    }
  });
  renew_settings();
  return contents;
}

}  // namespace tilemint
