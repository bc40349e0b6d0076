#include "ops/attention/attention.hpp"
#include "ops/merge_attention/merge.hpp"
#include "runtime/kernel_cache.hpp"

#include <algorithm>
#include <cmath>

namespace tilemint::ops {
namespace {

/// Parts take at most so many copies of the output, in f32, and so many bytes.
constexpr std::int64_t part_limit = 32;
constexpr std::int64_t scratch_limit = 64 << 20;
/// How many times the usual number of parts an unusually long sequence may get.
constexpr std::int64_t set_limit = 8;

/// A batch as if all its sequences were of the mean length.
struct Workload {
  std::int64_t queries;
  std::int64_t keys;
  std::int64_t packing;
  std::int64_t tiles;  ///< Of queries, for each head or group of GQA.
  std::int64_t items;
  double mean_steps = 0;
  std::int64_t most_steps = 0;

  Workload(const AttentionProblem& p, const AttentionTiling& tiling)
      : queries(ceil_div(p.queries, p.ragged_queries ? p.batch : 1)),
        keys(ceil_div(p.keys, p.ragged_keys ? p.batch : 1)),
        packing(tiling.pack_gqa ? p.group() : 1),
        tiles(ceil_div(queries * packing, tiling.queries)),
        items(p.batch * p.heads / packing * tiles) {
    const auto steps_of = [&](std::int64_t tile) {
      const std::int64_t last = std::min(((tile + 1) * tiling.queries - 1) / packing, queries - 1);
      return ceil_div(keys_seen(p, tile * tiling.queries / packing, last), tiling.keys);
    };
    const std::int64_t samples = std::min<std::int64_t>(tiles, 8);
    most_steps = steps_of(tiles - 1);
    for (std::int64_t i = 0; i < samples; ++i) {
      const std::int64_t steps = steps_of((2 * i + 1) * tiles / (2 * samples));
      mean_steps += static_cast<double>(steps) / static_cast<double>(samples);
      most_steps = std::max(most_steps, steps);
    }
  }

  [[nodiscard]] std::int64_t keys_seen(const AttentionProblem& p, std::int64_t first, std::int64_t last) const {
    const std::int64_t begin = std::max<std::int64_t>(first + keys - queries - p.before(), 0);
    return std::max<std::int64_t>(std::min(last + keys - queries + p.after() + 1, keys) - begin, 0);
  }
};

/// The rates are those of an H200, for each microsecond. Other cards matter only by their proportions.
class Estimate {
 public:
  Estimate(const AttentionProblem& p, const AttentionTiling& tiling, const Target& target)
      : tiling_(tiling),
        load_(p, tiling),
        sm_count_(target.sm_count),
        merge_waves_(ceil_div(p.rows(), target.sm_count)) {
    const double flop_rate = runtime::uses_hopper(target) ? 6e6 : 3.4e6;
    // The softmax costs as much as 32 more elements of a head.
    step_us_ = 4.0 * tiling.queries * tiling.keys * (tile_dim(p) + 32) / flop_rate;
    // Short steps cost a wide tile more for its barriers.
    if (tiling.queries == 192 && tiling.keys < 96) step_us_ *= 1.04;

    const double bytes = 4.0 * static_cast<double>(p.batch * p.kv_heads * p.dim) *
                         static_cast<double>(load_.keys_seen(p, 0, load_.queries - 1));
    fetch_us_ = bytes / 4.3e6 / std::max(static_cast<double>(load_.items) * load_.mean_steps, 1.0);
  }

  [[nodiscard]] const Workload& load() const { return load_; }
  [[nodiscard]] std::int64_t blocks() const { return std::int64_t{sm_count_} * tiling_.resident; }

  [[nodiscard]] double of(const AttentionPlan& plan) const {
    const int parts = plan.usual_parts;
    const std::int64_t items = load_.items * parts;
    const double mean = parts == 1 ? load_.mean_steps : std::ceil(load_.mean_steps / parts);
    const auto most = static_cast<double>(ceil_div(load_.most_steps, parts));
    const std::int64_t together = tiling_.pack_gqa ? 1 : 2;  // a block takes a long and a short item
    // Without such pairs, the last round waits for its longest item even if it is full.
    const std::int64_t rounds = (items - (tiling_.pack_gqa && items > 0 ? 1 : 0)) / (together * blocks()) * together;
    const std::int64_t rest = items - rounds * blocks();
    const double last = rest > blocks() ? 2 * round_us(ceil_div(rest, 2), mean) : rest > 0 ? round_us(rest, most) : 0;
    const double deep = 0.03 * parts + 1.5 * static_cast<double>(std::max<std::int64_t>(merge_waves_ - 2, 0));
    const double merging = plan.most_parts == 1 ? 0 : 2 + (plan.deep_merge ? deep : 0.4 * parts);
    return static_cast<double>(rounds) * round_us(blocks(), mean) + last + merging;
  }

 private:
  [[nodiscard]] double round_us(std::int64_t items, double steps) const {
    const auto sharing = static_cast<double>(ceil_div(items, sm_count_));
    // A lone warpgroup leaves the tensor cores idle during much of its softmax.
    const double efficiency = tiling_.queries > 64 ? 1 : sharing > 1 ? 0.85 : tiling_.resident > 1 ? 0.5 : 0.7;
    const double working = step_us_ * sharing / efficiency;
    const double fetching = fetch_us_ * static_cast<double>(items);
    // Blocks that are barely fast enough for the memory still leave it idle at times.
    const double step = std::sqrt(std::hypot(working * working, fetching * fetching));
    return (tiling_.pack_gqa ? 2.5 : 1) + steps * step;
  }

  AttentionTiling tiling_;
  Workload load_;
  int sm_count_;
  std::int64_t merge_waves_;
  double step_us_ = 0;   ///< A multiprocessor's time for a step, at its full rate.
  double fetch_us_ = 0;  ///< A step's share of the time that the keys and values take to leave memory.
};

/// With few queries, and lengths that the host cannot see, one long sequence could keep a few blocks busy by itself.
bool may_be_skewed(const AttentionProblem& p) {
  const std::int64_t rows = ceil_div(p.queries, p.ragged_queries ? p.batch : 1) * p.group();
  return p.has_lengths_on_device() && p.batch > 1 && rows <= 64 && std::min(p.keys, p.before()) > 1024;
}

}  // namespace

Plans<AttentionPlan> Attention::plans(const AttentionProblem& problem, const Target& target, Search search) {
  // A tile with GQA packing wastes least on few queries, and never repacks them.
  if (search.kind == Search::general) return {{{tile_configs(problem, target).back()}}};
  Plans<AttentionPlan> plans;
  plans.reserve(16);
  const std::int64_t part_bytes = 4 * problem.rows() * (problem.dim + 2) + 512;
  const std::int64_t affordable = std::clamp<std::int64_t>(scratch_limit / part_bytes, 1, part_limit);
  const bool skewed = may_be_skewed(problem) && affordable > 1;
  for (const AttentionTiling& tiling :
       search.kind == Search::usual ? tile_configs(problem, target) : wide_tile_configs(problem, target)) {
    if (skewed && !tiling.pack_gqa) continue;
    const Estimate estimate(problem, tiling, target);
    const std::int64_t useful =
        std::min(estimate.load().most_steps, ceil_div(4 * estimate.blocks(), estimate.load().items));
    const auto limit = tiling.pack_gqa ? std::clamp<std::int64_t>(useful, 1, affordable) : 1;
    for (int parts = 1; parts <= limit; ++parts) {
      const auto sets = static_cast<int>(skewed ? std::min(set_limit, affordable / parts) : 1);
      const AttentionPlan plan{tiling, parts, parts * sets, merges_deep(problem.rows(), parts, target)};
      plans.push_back({plan, estimate.of(plan)});
    }
  }
  return plans;
}

std::string AttentionPlan::name() const {
  return fmt::format("tile={}x{} resident={} packed={:d} query_stages={} parts={}", tiling.queries, tiling.keys,
                     tiling.resident, tiling.pack_gqa, tiling.query_stages, usual_parts);
}

std::int64_t count_items(const AttentionProblem& p, const AttentionPlan& plan) {
  const std::int64_t packing = plan.tiling.pack_gqa ? p.group() : 1;
  const std::int64_t height = plan.tiling.queries;
  const std::int64_t slots = p.ragged_queries ? (p.batch * (height - 1) + p.queries * packing) / height
                                              : p.batch * ceil_div(p.queries * packing, height);
  return slots * (p.heads / packing) * plan.most_parts;
}

}  // namespace tilemint::ops
