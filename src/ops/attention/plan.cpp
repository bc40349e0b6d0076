#include <algorithm>
#include <cmath>

#include "base/text.hpp"
#include "dispatch/cuda_tile.hpp"
#include "ops/attention/attention.hpp"
#include "runtime/lowering.hpp"

namespace tilemint::ops {
namespace {

/// Of the partial results of split-KV.
std::int64_t scratch_limit(const AttentionProblem& p) {
  return std::min<std::int64_t>(40 << 20, (63 << 20) - p.widened_bytes());
}

constexpr int any_parts = 256;
/// From the start of a pass to its first product, and from its last to the end of its merge.
constexpr double launch_us = 12;

double real(std::int64_t value) { return static_cast<double>(value); }

/// The sequences of a pass, as if all were of one length.
struct Workload {
  std::int64_t sequences;
  std::int64_t queries;
  std::int64_t keys;
  bool is_guess = false;      ///< They are the prefills of a batch that has other sequences too.
  bool takes_others = false;  ///< The pass has those as well.

  static Workload of(const AttentionProblem& p) {
    return {p.batch, ceil_div(p.queries, p.ragged_queries ? p.batch : 1),
            ceil_div(p.keys, p.ragged_keys ? p.batch : 1)};
  }

  [[nodiscard]] std::int64_t keys_seen(const AttentionProblem& p, std::int64_t first, std::int64_t last) const {
    const std::int64_t shift = p.top_left ? 0 : keys - queries;
    const std::int64_t begin = std::max<std::int64_t>(first + shift - p.before(), 0);
    const std::int64_t seen = std::max<std::int64_t>(std::min(last + shift + p.after() + 1, keys) - begin, 0);
    return p.chunk > 0 ? std::min(seen, std::min(p.chunk, keys) + last - first) : seen;
  }
};

/// A multiprocessor's time for a step, at its full rate, where a sequence has so many tiles of queries.
double step_microseconds(const AttentionProblem& p, const AttentionTiling& tiling, std::int64_t tiles,
                         const Target& target) {
  // The softmax costs as much as 32 more elements of a head.
  double time = 2.0 * tiling.queries * tiling.keys * (tiling.dim + tiling.value_dim + 64) /
                (6e6 * runtime::relative_matmul_rate(target, DType::bf16));
  // In tiles of 16 rows, the conversion of each key sets the time.
  if (tiling.loop == AttentionLoop::by_warps) return 0.55 * tiling.keys * (tiling.dim + tiling.value_dim) / 32768;
  // A small tile that skips steps waits for the queries of each work tile.
  if (p.skips_tiles() && tiling.queries == 64) time *= 1.25;
  // In a prefill, a tile for decode reads its keys twice as often as a large one, and has no partner.
  if (tiling.takes_any_queries() && tiles > 4) time *= 1.1;
  // A large tile that packs heads has a stage more, in place of the output's.
  if (!tiling.pack_gqa && tiling.queries > 64 && tiling.dim <= 128) time *= 1.03;
  // Short steps cost a wide tile more for its barriers.
  if (tiling.queries == 192 && tiling.keys < 96) time *= 1.04;
  // A loader that widens fp8 waits for each of its loads.
  const bool widens = is_fp8(p.cache) && (p.widened_bytes() == 0 || tiling.takes_any_queries());
  return widens ? std::max(time, 1.5) : time;
}

/// The passes of one tile configuration.
class Divisions {
 public:
  Divisions(const AttentionProblem& p, const Workload& load, const AttentionTiling& tiling, const Target& target)
      : p_(p),
        tiling_(tiling),
        load_(load),
        sm_count_(target.sm_count),
        bandwidth_(bytes_per_microsecond(target)),
        blocks_(std::int64_t{target.sm_count} * tiling.resident),
        packing_(packing_of(p, tiling)),
        tiles_(ceil_div(load.queries * packing_, tiling.queries)),
        entries_(p.is_uniform() ? 1 : load.sequences),
        items_(load.sequences / entries_ * p.heads / packing_ * tiles_) {
    const auto steps_of = [&](std::int64_t tile) {
      const std::int64_t last = std::min(((tile + 1) * tiling.queries - 1) / packing_, load.queries - 1);
      return real(ceil_div(load.keys_seen(p, tile * tiling.queries / packing_, last), tiling.keys));
    };
    const std::int64_t samples = std::min<std::int64_t>(tiles_, 8);
    most_steps_ = steps_of(tiles_ - 1);
    for (std::int64_t i = 0; i < samples; ++i) {
      const double steps = steps_of((2 * i + 1) * tiles_ / (2 * samples));
      mean_steps_ += steps / real(samples);
      most_steps_ = std::max(most_steps_, steps);
    }
    const AttentionTiling whole = completed(p, tiling);
    step_us_ = step_microseconds(p, whole, tiles_, target);
    start_us_ = whole.gathers_queries ? 1.2 : 0;
    const std::int64_t row_bytes =
        (p.dim + (p.values_in_keys ? 0 : p.value_dim)) * static_cast<std::int64_t>(size_of(p.cache));
    kv_bytes_ = real(load.sequences) * real(p.kv_heads * row_bytes) * real(load.keys_seen(p, 0, load.queries - 1));
    usual_rows_ = std::min<std::int64_t>(load.queries * packing_, tiling.queries);
  }

  /// Those with at most so many parts, the fastest first.
  [[nodiscard]] Plans<AttentionPass> with_parts(int parts) const {
    Plans<AttentionPass> passes;
    if (parts > 1 && (!tiling_.can_split() || p_.batch_invariant)) return passes;
    const bool is_triangle = !is_for_decode(tiling_) && p_.after() < p_.keys && (tiles_ > 1 || p_.ragged_queries);
    const bool paired = is_triangle && (parts > 1 || entries_ > 1 || items_ > blocks_);
    const std::int64_t units = ceil_div(items_, paired ? 2 : 1);
    const auto add = [&](std::int64_t lanes) {
      const AttentionPass pass =
          divided({.tiling = tiling_, .parts = parts, .lanes = static_cast<int>(lanes), .paired = paired}, units);
      if (parts == 1 || pass.splits()) passes.push_back({pass, estimate(pass, units)});
    };
    // Nothing tells what a mask leaves of each tile, so dealing them out in turn is the best guess.
    if (entries_ == 1 && !load_.takes_others && (parts == 1 || (p_.skips_tiles() && units >= blocks_))) {
      add(p_.ragged_queries ? blocks_ : std::min(units, blocks_));
      return passes;
    }
    for (std::int64_t lanes = std::min(load_.takes_others ? items_ : units, blocks_); lanes >= 1; --lanes) {
      // A decode has one work tile for each KV head, and would leave any other lanes idle.
      const bool fills_lanes = p_.heads / packing_ % lanes == 0;
      if (load_.takes_others
              ? fills_lanes
              : sure_units(units, paired) % lanes == 0 || (lanes >= 8 && lanes == blocks_ / (blocks_ / lanes)))
        add(lanes);
    }
    std::ranges::stable_sort(passes, {}, &Estimated<AttentionPass>::microseconds);
    return passes;
  }

 private:
  /// What surely divides the units of a sequence.
  [[nodiscard]] std::int64_t sure_units(std::int64_t units, bool paired) const {
    if (!p_.ragged_queries) return units;
    const std::int64_t items = p_.heads / packing_ * (packing_ % tiling_.queries == 0 ? packing_ / tiling_.queries : 1);
    return paired && items % 2 == 0 ? items / 2 : items;
  }

  [[nodiscard]] double rounds_of(const AttentionPass& pass, std::int64_t units) const {
    const bool is_unsure = p_.ragged_queries && sure_units(units, pass.paired) % pass.lanes != 0;
    return real(entries_) * (is_unsure ? real(units) / pass.lanes + 0.5 : real(ceil_div(units, pass.lanes)));
  }

  [[nodiscard]] AttentionPass divided(AttentionPass pass, std::int64_t units) const {
    const double rounds = rounds_of(pass, units);
    const double steps = rounds * mean_steps_ * (pass.paired ? 2 : 1);
    double useful = pass.parts == 1 ? rounds : std::min(rounds * pass.parts, steps / pass.least_steps());
    if (load_.takes_others) useful += real(p_.batch) * real(pass.parts);
    if (pass.parts > 1) useful = std::min(useful, real(scratch_limit(p_) / (pass.partial_bytes(p_) * pass.lanes)));
    pass.slices = static_cast<int>(std::clamp(useful, 1.0, real(std::min(blocks_ / pass.lanes, max_slices))));
    if (entries_ > 1 && !load_.is_guess) add_even_cuts(pass);
    if (pass.parts == 1) return pass;
    const double tiles = p_.ragged_queries ? HUGE_VAL : rounds * (pass.paired ? 2 : 1);
    pass.most_splits = static_cast<int>(std::min(tiles, pass.slices - 1.0));
    const double merged_rows = real(pass.most_splits) * pass.lanes * real(usual_rows_ * ceil_div(p_.value_dim, 128));
    pass.merges_deep = !load_.takes_others && pass.slices > (merged_rows <= 2 * sm_count_ ? 16 : 32) * rounds;
    pass.merged_rows = usual_rows_ > 32 && pass.slices <= rounds * (pass.paired ? 2 : 1) ? 32 : 8;
    return pass;
  }

  /// A single wave of decode fills the memory's bandwidth with many of its blocks idle.
  void add_even_cuts(AttentionPass& pass) const {
    const std::int64_t entries = ceil_div(entries_, pass.slices);
    const std::int64_t slices = pass.parts == 1 ? 1 : std::max<std::int64_t>(pass.slices / entries_, 1);
    const double busy = real(entries_ * slices) / real(entries * pass.slices);
    const bool is_decode = is_for_decode(tiling_) && tiling_.loop != AttentionLoop::side_by_side;
    // Two blocks on a multiprocessor share its bandwidth, so most must have two, or none.
    const double of_multiprocessors = busy * tiling_.resident;
    const bool fills = of_multiprocessors <= 1 ? of_multiprocessors >= 0.7 : busy >= 0.8;
    const bool is_wave = is_decode && entries == 1 && fills;
    if (entries > UINT16_MAX || (busy < 0.88 && !is_wave)) return;
    pass.even_entries = static_cast<int>(entries);
    pass.even_slices = static_cast<int>(slices);
  }

  [[nodiscard]] double estimate(const AttentionPass& pass, std::int64_t units) const {
    const double rounds = rounds_of(pass, units);
    const double in_round = pass.paired ? 2 : 1;
    const double blocks = real(pass.lanes) * pass.slices;
    const double own_rounds = pass.splits() ? rounds / pass.slices : std::ceil(rounds / pass.slices);
    const double steps =
        !pass.splits() && !pass.paired && own_rounds == 1 ? most_steps_ : own_rounds * in_round * mean_steps_;

    const double sharing = std::ceil(blocks / sm_count_);
    // A lone warpgroup leaves the tensor cores idle during much of its softmax.
    const bool is_lone = tiling_.queries <= 64 && tiling_.loop != AttentionLoop::side_by_side;
    const double efficiency = !is_lone ? 1 : sharing > 1 ? 0.85 : tiling_.resident > 1 ? 0.5 : 0.7;
    const double working = steps * step_us_ * sharing / efficiency;
    // Slices are too far apart to find one another's keys in L2.
    const double readers = real(p_.group() / packing_ * tiles_) / in_round;
    const double reread = pass.slices > 1 && kv_bytes_ > 24e6 ? kv_bytes_ * std::max(readers / pass.lanes - 1, 0.0) : 0;
    const double fetching = (kv_bytes_ + reread) / bandwidth_;
    // Blocks that are barely fast enough for the memory still leave it idle at times.
    double time = std::sqrt(std::hypot(working * working, fetching * fetching));
    time += start_us_;
    time += reread * 4e-8;  // in the power that it takes from the tensor cores
    const bool starts_slowly = tiling_.pack_gqa && usual_rows_ <= 64;
    // Blocks that share a multiprocessor hide the start and the end of one another's tiles.
    time += (starts_slowly && (sharing == 1 || tiles_ > 4) ? 2.5 : 1) * std::ceil(own_rounds * in_round);
    if (pass.lanes < p_.kv_heads && is_for_decode(tiling_)) time *= 1.01;  // heads share their pages
    if (pass.splits() && !is_for_decode(tiling_))
      time *= 1.02;  // at the power limit, an idle multiprocessor is not all loss
    if (pass.splits()) {
      const double merging = pass.merges_deep ? 1.5 : 0.06 * pass.slices / rounds;
      const double partials = blocks * real(usual_rows_ * p_.value_dim);
      return time + merging + (is_for_decode(tiling_) && tiles_ <= 4 ? 2 + 1.5e-6 * partials : 3.5 + 3e-6 * partials);
    }
    // One long sequence among short ones could keep a few blocks busy by itself.
    const bool may_be_skewed = !p_.is_uniform() && entries_ > 1 && most_steps_ * tiling_.keys > 1024;
    return may_be_skewed ? 1.5 * time : time;
  }

  const AttentionProblem& p_;
  AttentionTiling tiling_;
  Workload load_;
  int sm_count_;
  double bandwidth_;
  std::int64_t blocks_;
  std::int64_t packing_;
  std::int64_t tiles_;  ///< Of queries, for each head or group of GQA.
  std::int64_t entries_;
  std::int64_t items_;  ///< Work tiles in an entry.
  std::int64_t usual_rows_ = 0;
  double mean_steps_ = 0;
  double most_steps_ = 0;
  double step_us_ = 0;
  double start_us_ = 0;  ///< A loader that gathers the queries starts later.
  double kv_bytes_ = 0;
};

std::vector<int> parts_to_try(Search search) {
  if (search.kind == Search::usual) return {1, any_parts};
  std::vector<int> parts{1, any_parts, 16, 8, 4, 2};
  for (const std::string_view word : words_of(search.name)) {
    const auto named = word.starts_with("parts=") ? parse_integer(word.substr(6)).value_or(1) : 1;
    if (named > 1 && named < any_parts) parts.insert(parts.begin(), static_cast<int>(named));
  }
  return parts;
}

template <class Suits>
Plans<AttentionPass> passes_for(const AttentionProblem& p, const Workload& load, const Target& target, Search search,
                                Suits suits) {
  Plans<AttentionPass> passes;
  for (const AttentionTiling& tiling : (search.kind == Search::usual ? tile_configs : wide_tile_configs)(p, target)) {
    if (!suits(tiling)) continue;
    const Divisions divisions(p, load, tiling, target);
    for (const int parts : parts_to_try(search)) {
      Plans<AttentionPass> found = divisions.with_parts(parts);
      found.resize(std::min<std::size_t>(found.size(), search.kind == Search::wide && parts == any_parts ? 3 : 1));
      for (std::size_t i = 0; i < found.size(); ++i) {
        AttentionPass& pass = found[i].plan;
        pass.names_lanes = i > 0;
        const auto is_same = [&](const Estimated<AttentionPass>& other) {
          return other.plan.tiling == tiling && other.plan.lanes == pass.lanes && other.plan.slices == pass.slices &&
                 other.plan.splits() == pass.splits();
        };
        if (!search.name.empty() || std::ranges::none_of(passes, is_same)) passes.push_back(found[i]);
      }
    }
  }
  return passes;
}

/// In a server's batch, a sequence with up to so many queries is decoded. With GQA packing it reads its keys less
/// often.
std::int64_t most_decoded(const AttentionProblem& p) {
  return is_fp8(p.cache) ? std::max<std::int64_t>(64 / p.group(), 1) : 64;
}

/// The host sees only the sum of the queries. It takes the long sequences to be few, and most others to be decoded.
Plans<AttentionPlan> mixed_plans(const AttentionProblem& p, const Target& target, Search search) {
  const std::int64_t long_queries = p.queries - p.batch + 1;
  const std::int64_t prefills = std::clamp<std::int64_t>(long_queries / 2048, 1, p.batch);
  const Workload prefill{prefills, long_queries / prefills, p.keys, true};
  const Plans<AttentionPass> mains =
      passes_for(p, prefill, target, search, [](const auto& one) { return one.queries > 64; });
  const Plans<AttentionPass> decodes = passes_for(p, {p.batch, 1, p.keys}, target, search, is_for_decode);
  Plans<AttentionPlan> plans;
  const auto add = [&](Estimated<AttentionPass> main, Estimated<AttentionPass> decode) {
    decode.plan.most_queries = most_decoded(p);
    main.plan.fewest_queries = most_decoded(p) + 1;
    plans.push_back({{main.plan, decode.plan}, main.microseconds + decode.microseconds});
  };
  if (mains.empty()) return plans;
  const auto fastest = [](const Plans<AttentionPass>& passes) {
    return std::ranges::min_element(passes, {}, &Estimated<AttentionPass>::microseconds);
  };
  for (const auto& main : mains) add(main, *fastest(decodes));
  for (const auto& decode : decodes) {
    if (&decode != &*fastest(decodes)) add(*fastest(mains), decode);
  }
  // Large tiles decode as fast as small ones, if they read each key once.
  Workload all = prefill;
  all.takes_others = true;
  const auto serves_both = [&](const auto& one) {
    return one.queries > 64 && (one.pack_gqa || p.group() == 1) && !is_fp8(p.cache);
  };
  const Plans<AttentionPass> single = passes_for(p, all, target, search, serves_both);
  for (const auto& [pass, time] : single) {
    const double handicap = pass.splits() ? 0 : 1e6;  // one long sequence could keep a few blocks busy by itself
    plans.push_back({{pass}, time + fastest(decodes)->microseconds - launch_us + handicap});
  }
  // A short prefill loses less in decode's tiles than a second launch and merge would take.
  const AttentionPass& decode = fastest(decodes)->plan;
  if (!decode.splits() || (!single.empty() && long_queries > 256)) return plans;
  const Plans<AttentionPass> alike =
      passes_for(p, prefill, target, {}, [&](const auto& one) { return one == decode.tiling; });
  if (!alike.empty())
    plans.push_back({{decode}, fastest(decodes)->microseconds + fastest(alike)->microseconds - launch_us});
  return plans;
}

}  // namespace

Plans<AttentionPlan> Attention::plans(const AttentionProblem& p, const Target& target, Search search) {
  const Workload load = Workload::of(p);
  if (search.kind == Search::general)
    return {{{Divisions(p, load, tile_configs(p, target).back(), target).with_parts(1).front().plan}}};
  const bool has_ragged_cache = p.ragged_queries && p.has_lengths && p.batch > 1;
  const bool may_mix = has_ragged_cache && p.queries - p.batch + 1 > most_decoded(p);
  Plans<AttentionPlan> plans = may_mix ? mixed_plans(p, target, search) : Plans<AttentionPlan>{};
  // The mean length says too little to weigh a single launch against those, so it is only for the tuner and as a
  // fallback.
  const double handicap = plans.empty() ? 0 : 1e9;
  for (const auto& [pass, time] : passes_for(p, load, target, search, [](const auto& /*tiling*/) { return true; })) {
    const auto has_its_name = [name = may_mix ? pass.name() : ""](const auto& other) {
      return other.plan.name() == name;
    };
    if (!may_mix || std::ranges::none_of(plans, has_its_name)) plans.push_back({{pass}, time + handicap});
  }
  for (const auto& plan : short_decode_plans(p, target)) plans.push_back(plan);
  return with_cuda_tile(std::move(plans), cuda_tile_plans(p, target, search));
}

std::int64_t AttentionPass::partial_bytes(const AttentionProblem& p) const {
  return 4 * (2 * partial_rows(p) * (completed(p, tiling).value_dim + 1) + kernels::SplitRecord::fields);
}

std::string AttentionPass::name() const {
  if (cuda_tile) return fmt::format("tile={}x{} cuda_tile", tiling.queries, tiling.keys);
  if (cluster > 0) return fmt::format("tile={}x{} cluster={}", tiling.queries, tiling.keys, cluster);
  return fmt::format("tile={}x{} resident={} packed={:d} query_stages={} parts={}{}{}", tiling.queries, tiling.keys,
                     tiling.resident, tiling.pack_gqa, tiling.query_stages, parts,
                     names_lanes ? fmt::format(" lanes={}", lanes) : "",
                     tiling.warps > 0 ? fmt::format(" warps={}", tiling.warps) : "");
}

}  // namespace tilemint::ops
