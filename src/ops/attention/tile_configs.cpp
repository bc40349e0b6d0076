#include <algorithm>

#include "ops/attention/plan.hpp"
#include "runtime/kernel_cache.hpp"

namespace tilemint::ops {
namespace {

/// A rule, or the loader's arithmetic for ragged batches, wants the registers that a third warpgroup would take.
bool is_plain(const AttentionProblem& problem) {
  return problem.scoring.code == nullptr && !problem.ragged_queries && !problem.has_lengths_on_device();
}

/// Two warpgroups ping-pong at the tensor cores. Small heads have the registers for a third, which the softmax needs
/// there.
AttentionTiling widest(const AttentionProblem& problem) {
  const int dim = tile_dim(problem);
  if (dim <= 64) return {.queries = is_plain(problem) ? 192 : 128, .keys = 128, .query_stages = 2};
  if (dim == 96 && is_plain(problem)) return {192, 96};
  return {128, dim <= 160 ? 128 : dim == 192 ? 96 : 64};
}

std::vector<AttentionTiling> hopper_configs(const AttentionProblem& problem) {
  const int dim = tile_dim(problem);
  std::vector<AttentionTiling> configs{widest(problem)};
  // For a causal mask it is as fast, and its waves end elsewhere.
  if (dim == 128 && is_plain(problem) && problem.page == 0 && problem.after() == 0)
    configs.push_back({.queries = 192, .keys = 64, .query_stages = 2});
  for (const bool pack_gqa : {false, true}) {
    // One loader cannot issue the copies of small pages fast enough, so two blocks share a multiprocessor.
    const bool needs_two = pack_gqa && problem.page > 0 && dim <= 128;
    if (!needs_two) configs.push_back({.queries = 64, .keys = dim <= 160 ? 128 : 64, .pack_gqa = pack_gqa});
    // GQA packing and split-KV take registers of their own, and leave fewer for scores.
    if (dim <= 128)
      configs.push_back(
          {.queries = 64, .keys = dim <= 64 && !pack_gqa ? 128 : 64, .pack_gqa = pack_gqa, .resident = 2});
  }
  return configs;
}

/// The longest steps that fit, since all the warps of a block wait for one another at each.
std::vector<AttentionTiling> portable_configs(const AttentionProblem& problem, const Target& target) {
  const int dim = tile_dim(problem);
  const auto fits = [&](int queries, int keys, int resident = 1) {
    constexpr int stages = 2;
    constexpr int reserved = 3072;
    return resident * ((queries + 2 * stages * keys) * dim * 2 + reserved) + (resident - 1) * 1024 <=
           target.shared_bytes;
  };
  const int narrow_keys = dim <= 128 ? 64 : 32;
  std::vector<AttentionTiling> configs{
      {.queries = 64, .keys = narrow_keys, .resident = fits(64, narrow_keys, 2) ? 2 : 1},
      {.queries = 64, .keys = narrow_keys, .pack_gqa = true}};
  for (const AttentionTiling wide :
       {AttentionTiling{.queries = 128, .keys = 64, .resident = 2}, {128, 128}, {128, 64}, {128, 32}}) {
    const bool has_registers = wide.resident > 1 ? dim <= 64 && problem.page == 0 : wide.keys <= 64 || dim <= 128;
    if (!has_registers || !fits(wide.queries, wide.keys, wide.resident)) continue;
    configs.insert(configs.begin(), wide);
    break;
  }
  return configs;
}

}  // namespace

int tile_dim(const AttentionProblem& problem) { return static_cast<int>(round_up(problem.dim, 32)); }

std::vector<AttentionTiling> tile_configs(const AttentionProblem& problem, const Target& target) {
  return runtime::uses_hopper(target) ? hopper_configs(problem) : portable_configs(problem, target);
}

std::vector<AttentionTiling> wide_tile_configs(const AttentionProblem& problem, const Target& target) {
  std::vector<AttentionTiling> configs = tile_configs(problem, target);
  if (!runtime::uses_hopper(target)) return configs;
  const int dim = tile_dim(problem);
  const auto add = [&](const AttentionTiling& tiling) {
    // A thread holds its accumulator, scores and weights; a block, its queries, two stages of keys and values, and
    // staging.
    const int registers = dim / 2 + 3 * tiling.keys / 4 + 28;
    const int bytes = 2 * dim * (tiling.query_stages * tiling.queries + 4 * tiling.keys) + 128 * tiling.queries + 3072;
    const bool fits = registers <= (tiling.queries == 192 ? 160 : 232) && bytes <= target.shared_bytes;
    if (fits && std::ranges::count(configs, tiling) == 0) configs.push_back(tiling);
  };
  for (const int queries : {128, 192}) {
    for (const int keys : {64, 80, 96, 128, 160, 176, 192}) {
      for (const int query_stages : {1, 2}) add({.queries = queries, .keys = keys, .query_stages = query_stages});
    }
  }
  return configs;
}

}  // namespace tilemint::ops
