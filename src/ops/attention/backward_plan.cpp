// Chooses how to run attention_backward.
#include <cmath>

#include "ops/attention/backward.hpp"
#include "runtime/lowering.hpp"

namespace tilemint::ops {
namespace {

using kernels::BackwardTiling;

int shared_bytes_of(const BackwardTiling& t, bool has_tma) {
  const int operands = 2 * (t.dim + t.value_dim) * (t.keys + t.stages * t.queries) + 2048 * t.stages;
  const int squares = (t.is_side_by_side() || t.is_staggered() ? 4 : 2) * t.keys * t.queries;
  return 3072 + operands + squares + (has_tma ? 4 * t.dim * t.queries + (t.staged ? 2048 * t.warps : 0) : 0);
}

/// The first that fits, of those whose accumulators a thread can hold.
BackwardPlan with_tiling(const BackwardProblem& problem, const Target& target) {
  const AttentionProblem& p = problem.forward;
  const auto dim = static_cast<int>(round_up(p.dim, 64));
  const auto value_dim = static_cast<int>(round_up(p.value_dim, 64));
  const bool is_plain = p.soft_cap() == 0 && !p.alibi && !p.drops && !p.has_masks();
  std::vector<BackwardTiling> tilings;
  const auto add = [&](int keys, int queries, int warps) {
    for (const int stages : {2, 1}) {
      for (const bool staged : {true, false})
        tilings.push_back({keys, queries, dim, value_dim, warps, stages, staged && problem.gradients_aligned,
                           p.ragged_queries, p.chunk > 0});
    }
  };
  if (dim + value_dim <= 128 && is_plain && runtime::uses_wgmma(target)) add(128, 128, 8);
  if (dim + value_dim <= 256 && dim <= 128) add(128, 64, 8);
  add(64, 64, 8);
  add(64, 32, 8);
  // With a loader, the tiles of dQ take shared memory too, which a small card may have only without.
  for (const bool has_tma : {runtime::uses_tma(target), false}) {
    for (const BackwardTiling& tiling : tilings) {
      if (shared_bytes_of(tiling, has_tma) <= target.shared_bytes)
        return {tiling, has_tma != runtime::uses_tma(target)};
    }
  }
  refuse("attention_backward: heads of {} and {} need more than the {} KiB of shared memory that {} has for a block",
         p.dim, p.value_dim, target.shared_bytes / 1024, target.name());
}

/// The time of the main kernel in steps, roughly, if `items` tiles of keys have up to `steps` each.
double steps_in_all(const AttentionProblem& p, std::int64_t items, std::int64_t steps, std::int64_t parts,
                    const Target& target) {
  const double own = static_cast<double>(steps) / static_cast<double>(parts);
  // An item's start and end. A part's dK and dV are also written in f32 and read again, which showed most where causal.
  const double beside = parts == 1 ? 3 : p.causal ? 18 : 8;
  const double waves = static_cast<double>(items * parts) / target.sm_count;
  return p.causal || p.ragged_keys ? std::max(own + beside, waves * (own / 2 + beside)) + own / 16
                                   : std::ceil(waves) * (own + beside);
}

/// The query heads of a KV head are divided where a block's work would otherwise be too coarse to balance.
std::int64_t parts_for(const AttentionProblem& p, std::int64_t items, std::int64_t steps, const Target& target) {
  std::int64_t best = 1;
  for (std::int64_t parts = 2; parts <= std::min<std::int64_t>(p.group(), 64); ++parts) {
    if (p.group() % parts == 0 &&
        steps_in_all(p, items, steps, parts, target) < 0.97 * steps_in_all(p, items, steps, best, target))
      best = parts;
  }
  return best;
}

}  // namespace

Plans<BackwardPlan> AttentionBackward::plans(const BackwardProblem& problem, const Target& target, Search search) {
  if (search.kind != Search::usual) return {};
  const AttentionProblem& p = problem.forward;
  BackwardPlan plan = with_tiling(problem, target);
  const std::int64_t tiles = slots_of(p.keys, plan.tiling.keys, p.ragged_keys, p.batch);
  const std::int64_t queries = p.ragged_queries ? p.queries / std::max<std::int64_t>(p.batch, 1) : p.queries;
  const std::int64_t seeing = std::min(queries, p.before() + p.after() + plan.tiling.keys);
  const std::int64_t steps = p.group() * ceil_div(seeing, plan.tiling.queries);
  const std::int64_t items = p.key_entries() * p.kv_heads * tiles;
  plan.parts = parts_for(p, items, steps, target);
  plan.steps = std::clamp<std::int64_t>(steps / plan.parts / (p.causal && p.ragged_keys ? 2 : 1), 1, 1 << 30);
  plan.decline = p.causal && !p.ragged_keys ? p.group() / plan.parts * plan.tiling.keys / plan.tiling.queries : 0;
  // The last band's longest tile ends the kernel, so it should be a small share of a multiprocessor's work.
  const std::int64_t widest = std::min<std::int64_t>(items * plan.parts, 1 << 20) * tiles / 24 / target.sm_count;
  plan.band = std::max<std::int64_t>(
      p.causal ? std::min(tiles, std::clamp<std::int64_t>(widest, plan.decline >= 4 ? 2 : 4, 16)) : tiles, 1);
  plan.lead = 3 * target.sm_count / 2;
  return {{plan}};
}

std::string BackwardPlan::name() const {
  return fmt::format("keys={} queries={} stages={} parts={} band={}", tiling.keys, tiling.queries, tiling.stages, parts,
                     band);
}

}  // namespace tilemint::ops
