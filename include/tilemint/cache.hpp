// The cache of compiled kernels, and bundles. See docs/caching.md and docs/deployment.md.
#pragma once

#include <cstdint>
#include <filesystem>
#include <optional>

#include "tilemint/problem.hpp"

namespace tilemint {

/// What this process has done so far. A kernel that it has in memory already counts as neither a hit nor a miss.
struct Counters {
  std::uint64_t hits = 0;      ///< Kernels found in a cache or a bundle.
  std::uint64_t misses = 0;    ///< Those not found at first.
  std::uint64_t compiles = 0;  ///< Those of the misses that it compiled, and no other process.
  double compile_seconds = 0;  ///< Over all threads.
  double wait_seconds = 0;     ///< For other processes' compiles.
  std::uint64_t evictions = 0;
  std::uint64_t faults = 0;     ///< Damaged files, and failed writes.
  std::uint64_t stand_ins = 0;  ///< Calls that ran a fallback kernel while theirs compiled in the background.
  std::uint64_t pending = 0;    ///< Kernels that the background threads have yet to load.
  std::uint64_t tunings = 0;    ///< Searches of the autotuner.
};

TILEMINT_API Counters counters();

/// Returns once no kernel is pending.
TILEMINT_API void wait_for_background();

/// What a cache or a bundle holds, or what was taken from it.
struct Contents {
  std::uint64_t kernels = 0;
  std::uint64_t bytes = 0;  ///< Of all but the tuning records.
  std::uint64_t tuning_records = 0;
  std::uint64_t problems = 0;       ///< Only a bundle's are counted.
  std::uint64_t stale_kernels = 0;  ///< Those of a bundle whose templates differ in this library; not among `kernels`.
};

// These work on the writable cache, and other processes may be using it meanwhile. Without one, they are refused.

TILEMINT_API Contents cache_contents();
/// Reads every file. Each damaged one is a warning; an entry is then removed, and a tuning record renamed. Returns
/// those.
TILEMINT_API Contents verify_cache();
/// Removes the least recently used kernels until `bytes` are left, or what the settings allow. Returns those.
TILEMINT_API Contents prune_cache(std::optional<std::uint64_t> bytes = {});
TILEMINT_API Contents clear_cache(bool with_tuning_records = false);

/// Writes the cache's kernels, tuning records and problem lines as one file. It overwrites nothing but a bundle, and
/// refuses an empty cache.
TILEMINT_API Contents export_bundle(const std::filesystem::path& path);
/// A bundle of just what these problems need, which is compiled if need be. It needs no cache.
TILEMINT_API Contents export_bundle(const std::filesystem::path& path, const std::vector<Problem>& problems,
                                    const std::vector<Target>& targets, const CompileCallback& each = {});
/// Adds a bundle to the cache, without its stale kernels. A damaged one is refused whole.
TILEMINT_API Contents import_bundle(const std::filesystem::path& path);

/// Other calls go on with a warning where the cache is full or cannot be written. This one makes sure that these
/// kernels and this process's tuning results are on disk, or fails with the cause. With the cache off, it does nothing.
TILEMINT_API void flush_cache(const std::vector<Binary>& binaries = {});

/// Whether this is a file that starts as a bundle does.
TILEMINT_API bool is_bundle(const std::filesystem::path& path);

/// Reads a size as the settings do, such as "500M" or "2 GiB".
TILEMINT_API std::uint64_t parse_size(std::string_view text);

}  // namespace tilemint
