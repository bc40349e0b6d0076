// Chooses how to run a product. These are pure functions of the problem, the target and the lowering setting.
#pragma once

#include <span>

#include "ops/gemm/problem.hpp"

namespace tilemint::ops {

using kernels::Overlap;
using kernels::Tiling;

std::string_view name_of(Overlap overlap);

struct GemmPlan {
  Tiling tiling;          ///< Of the output. A gated kernel's products are twice as wide.
  bool uses_tma = false;  ///< The kernel has a loader, and each of its warps has whole rows.
  bool uses_wgmma = false;
  bool swapped =
      false;            ///< Swap-AB: it computes the transposed product, since tiles come in finer widths than heights.
  int split = 1;        ///< Split-K within a cluster: the blocks that share a tile.
  int parts = 1;        ///< Split-K through scratch: the parts that a second kernel adds.
  bool skinny = false;  ///< The kernel is the one for at most 16 rows.
  bool fuses_norm = false;  ///< If not, a norm has a kernel of its own.
  bool emulates = false;    ///< Then the rest is of the native product, which runs if the data cannot be emulated.
  bool cuda_tile = false;   ///< The kernel is in that dialect, and `cluster_m` multiprocessors share its tile.
  float step_factor = 1;    ///< These two are the tile configuration's, for the cost model.
  float extra_time = 0;

  [[nodiscard]] std::string name() const;
};

/// A tiling for 16-bit inputs, and how it may be used.
struct TileConfig {
  enum Use { plain = 1, swapped = 2, either = 3 };

  Tiling tiling;
  Use use = either;
  float step_factor = 1;  ///< The measured time of a step of k, over what the cost model says without it.
  float extra_time = 0;   ///< The microseconds that a call takes beyond what the model then says.

  bool operator==(const TileConfig&) const = default;
};

std::span<const TileConfig> tile_configs(const GemmProblem& problem, const Target& target);
/// What the tuner chooses from, and what bench/calibrate picks the usual ones from.
std::span<const TileConfig> wide_tile_configs(const GemmProblem& problem, const Target& target);

/// Every valid plan that these configurations give. The usual ones give at least one.
Plans<GemmPlan> gemm_plans(const GemmProblem& problem, const Target& target, std::span<const TileConfig> configs);

/// Those of the kernels for a decode step: for few rows with a norm or constant weights, and for one with packed
/// weights.
Plans<GemmPlan> skinny_plans(const GemmProblem& problem, const Target& target);
/// Those in CUDA Tile C++, if the search may find any. Their estimates are on a scale of their own.
Plans<GemmPlan> cuda_tile_plans(const GemmProblem& problem, const Target& target, Search search);
/// So many that each has the same number of tiles, or nearly.
std::int64_t skinny_blocks(const GemmProblem& problem, const GemmPlan& plan, const Target& target);

/// Whether a kernel can apply the problem's norm. In f16, a times the norm's weight could overflow, or lose its digits.
inline bool can_fuse_norm(const GemmProblem& p) {
  return p.has_norm() && p.dtype == DType::bf16 && p.norm_dtype == p.dtype && p.norm_aligned && p.a.aligned &&
         !p.packing && !p.is_grouped() && !p.batch_invariant && !p.has_out_scales() && p.k > 0;
}

inline bool has_separate_norm(const GemmProblem& p, const GemmPlan& plan) { return p.has_norm() && !plan.fuses_norm; }

/// What a norm's own kernel adds to a plan's time, beside its traffic.
inline constexpr double norm_launch_microseconds = 2.5;

/// How one input reaches the kernel.
struct Route {
  bool column_major;  ///< As the kernel reads it, before any swap.
  bool repacked;
  bool crosswise;  ///< The repacking changes its order.
};

/// `is_right` for b and the gate.
Route route_of(const GemmProblem& problem, const GemmPlan& plan, OperandLayout layout, bool is_right);

/// Whether the kernel's left operand is of f32 or tf32, and not K-major.
bool transposes_left(const GemmProblem& problem, const GemmPlan& plan);

/// Without a loader, blocks gain little by staying, and those of one multiprocessor could all get an extra tile.
inline bool is_persistent(const GemmProblem& problem, const GemmPlan& plan) {
  return plan.uses_tma || plan.tiling.resident == 1 || problem.schedule != Schedule::all;
}

/// What a block of the kernel that adds a plan's parts loads at a time.
struct ReductionTile {
  int width;
  int parts;
};

/// Many parts come with a small output, whose time is the latency of its loads. Few come with a large one.
inline ReductionTile reduction_tile(const GemmPlan& plan) {
  return plan.parts <= 4 ? ReductionTile{1024, 4} : plan.parts <= 8 ? ReductionTile{256, 8} : ReductionTile{128, 16};
}

/// The rows and columns of the product as the kernel sees it, and its tiles, including those that pad a cluster.
/// With groups, the tiles are an estimate.
struct TileGrid {
  std::int64_t rows;
  std::int64_t cols;
  std::int64_t down;
  std::int64_t across;
  std::int64_t tiles;  ///< Over all batches and parts.
};

TileGrid grid_of(const GemmProblem& problem, const GemmPlan& plan);

/// About how many tiles of so many rows cover all groups, whose sizes are unknown.
std::int64_t grouped_tiles(const GemmProblem& problem, std::int64_t side);

/// How many columns of the epilogue's tensors fit in registers beside the accumulator; 0 if not even 16 do.
int columns_at_once(const GemmProblem& problem, const GemmPlan& plan);

}  // namespace tilemint::ops
