// Chooses how to run attention. These are pure functions of the problem, the target and the lowering setting.
#pragma once

#include "base/cards.hpp"
#include "ops/attention/problem.hpp"

namespace tilemint::ops {

using kernels::AttentionLoop;
using kernels::AttentionTiling;

/// Of one launch. A saved schedule has room for those of two.
inline constexpr std::int64_t max_slices = 1024;

/// What attention reads from memory. A partition may take all of its card's bandwidth.
inline double bytes_per_microsecond(const Target& target) {
  return 4.3e6 * card_of(target.capability).gigabytes_per_second / card_of(90).gigabytes_per_second;
}

/// Whether its tiles are meant for a few queries of each sequence.
inline bool is_for_decode(const AttentionTiling& tiling) { return tiling.pack_gqa && tiling.queries <= 64; }

/// A tile's rows for each query.
inline std::int64_t packing_of(const AttentionProblem& p, const AttentionTiling& tiling) {
  return tiling.pack_gqa ? p.group() : 1;
}

/// One launch of an attention kernel, and maybe a merge. kernels_templates/attention/scheduler.cuh has the terms.
struct AttentionPass {
  AttentionTiling tiling;  ///< Without what follows from the problem alone, which completed() adds.
  int parts = 1;           ///< The most slices for each round. With 1, no work tile is split.
  int cluster = 0;         ///< Unless it is 0, the kernel is the short decode, with clusters of so many.
  bool cuda_tile = false;  ///< The kernel is in that dialect, and only the tiling counts.
  int lanes = 1;
  int slices = 1;
  int most_splits = 0;  ///< In one lane.
  bool paired = false;
  int even_entries = 0;  ///< An EvenCuts.
  int even_slices = 0;
  bool merges_deep = false;         ///< A work tile has so many parts that a block of the merge takes one of its rows.
  int merged_rows = 8;              ///< Otherwise it takes so many, for every 128 columns.
  bool names_lanes = false;         ///< They are not those that the planner would choose.
  std::int64_t fewest_queries = 1;  ///< It takes the sequences with so many.
  std::int64_t most_queries = INT32_MAX;

  [[nodiscard]] bool splits() const { return most_splits > 0; }
  /// Of the partial results of one block.
  [[nodiscard]] std::int64_t partial_rows(const AttentionProblem& p) const {
    return std::min<std::int64_t>(p.queries * packing_of(p, tiling), tiling.queries);
  }
  [[nodiscard]] std::int64_t partial_bytes(const AttentionProblem& p) const;
  /// A slice with fewer costs more than it saves.
  [[nodiscard]] int least_steps() const { return tiling.queries > 64 ? 4 : std::max(128 / tiling.keys, 1); }
  [[nodiscard]] std::string name() const;
};

struct AttentionPlan {
  AttentionPass main;
  std::optional<AttentionPass> decode{};  ///< For the sequences with few queries, in a batch that may mix them.

  [[nodiscard]] std::string name() const { return decode ? main.name() + " and " + decode->name() : main.name(); }
};

/// Whether the kernel for a short decode takes such heads and options, if there are few enough queries.
bool has_short_decode(const AttentionProblem& problem, const Target& target);
/// Those of that kernel, if it serves the problem. The estimates are on the scale of the other plans'.
Plans<AttentionPlan> short_decode_plans(const AttentionProblem& problem, const Target& target);
/// Those in CUDA Tile C++, if the search may find any. Their estimates are on a scale of their own.
Plans<AttentionPlan> cuda_tile_plans(const AttentionProblem& problem, const Target& target, Search search);

/// The tile configurations that plans choose from. Each is a kernel to compile, so there are at most six. The last
/// serves any size.
std::vector<AttentionTiling> tile_configs(const AttentionProblem& problem, const Target& target);
/// What the tuner chooses from.
std::vector<AttentionTiling> wide_tile_configs(const AttentionProblem& problem, const Target& target);
AttentionTiling completed(const AttentionProblem& problem, AttentionTiling tiling);

}  // namespace tilemint::ops
