// The cache and bundles.
#include "capi/boundary.hpp"

using namespace tilemint;
using namespace tilemint::capi;

namespace {

/// Gives f()'s result to the caller, if it wants it.
template <class F>
tilemint_status with_contents(tilemint_contents* to, F f) {
  return guarded([&] {
    if (to != nullptr) check_struct_size(to->struct_size, "tilemint_contents");
    const Contents from = f();
    if (to != nullptr)
      write_result(*to, {0, from.kernels, from.bytes, from.tuning_records, from.problems, from.stale_kernels},
                   "tilemint_contents");
  });
}

}  // namespace

tilemint_status tilemint_counters_get(tilemint_counters* counters) {
  return guarded([&] {
    const Counters now = tilemint::counters();
    write_result(required(counters, "counters"),
                 {0, now.hits, now.misses, now.compiles, now.compile_seconds, now.wait_seconds, now.evictions,
                  now.faults, now.stand_ins, now.pending, now.tunings},
                 "tilemint_counters");
  });
}

tilemint_status tilemint_background_wait() { return guarded(wait_for_background); }

tilemint_status tilemint_cache_get_contents(tilemint_contents* contents) {
  return with_contents(contents, cache_contents);
}
tilemint_status tilemint_cache_verify(tilemint_contents* damaged) { return with_contents(damaged, verify_cache); }

tilemint_status tilemint_cache_prune(const char* size, tilemint_contents* removed) {
  return with_contents(removed,
                       [&] { return prune_cache(size == nullptr ? std::nullopt : std::optional(parse_size(size))); });
}

tilemint_status tilemint_cache_clear(int32_t with_tuning_records, tilemint_contents* removed) {
  return with_contents(removed, [&] { return clear_cache(with_tuning_records != 0); });
}

tilemint_status tilemint_bundle_export(const char* path, const char* lines, const char* const* targets,
                                       size_t target_count, tilemint_contents* contents) {
  return with_contents(contents, [&] {
    if (lines == nullptr && target_count > 0)
      refuse("a bundle's targets are for its problem lines, and there are none");
    if (lines == nullptr) return export_bundle(text_of(path, "path"));
    std::vector<Target> chosen;
    for (const std::string& name : read_strings(targets, target_count, "targets"))
      chosen.push_back(Target::named(name));
    if (chosen.empty()) chosen.push_back(read_target(nullptr));
    return export_bundle(text_of(path, "path"), Problem::parse(lines, Ranges::compact), chosen);
  });
}

tilemint_status tilemint_bundle_import(const char* path, tilemint_contents* contents) {
  return with_contents(contents, [&] { return import_bundle(text_of(path, "path")); });
}
