// Chooses how to run a product. These are pure functions of the problem, the target and the lowering setting.
#pragma once

#include <span>

#include "ops/gemm/problem.hpp"

namespace tilemint::ops {

/// As in kernels_templates/gemm/config.cuh.
struct Tiling {
  int m = 0;
  int n = 0;
  int k = 0;
  int cluster_m = 1;
  int cluster_n = 1;
  int resident = 1;

  [[nodiscard]] int cluster() const { return cluster_m * cluster_n; }
  bool operator==(const Tiling&) const = default;
};

struct GemmPlan {
  Tiling tiling;          ///< Of the output. A gated kernel's products are twice as wide.
  bool hopper = false;    ///< The kernel uses the sm_90a lowering.
  bool swapped = false;   ///< It computes the transposed product, since tiles come in finer widths than heights.
  int split = 1;          ///< Blocks of a cluster that share the k of a tile.
  int parts = 1;          ///< Parts of k whose sums go through scratch, and are added by a second kernel.
  float step_factor = 1;  ///< The menu's, for the cost model.
};

/// A tiling for 16-bit inputs, and how it may be used.
struct MenuItem {
  enum Use { plain = 1, swapped = 2, either = 3 };

  Tiling tiling;
  Use use = either;
  float step_factor = 1;  ///< The measured time of a step of k, over what the cost model says without it.
};

std::span<const MenuItem> menu_for(const GemmProblem& problem, const Target& target);
/// What the tuner chooses from, and what bench/calibrate picks the menu from.
std::span<const MenuItem> wide_menu_for(const GemmProblem& problem, const Target& target);

/// Every valid plan that the menu gives. There is at least one.
std::vector<GemmPlan> gemm_candidates(const GemmProblem& problem, const Target& target, std::span<const MenuItem> menu);

/// The candidate with the lowest estimated time.
GemmPlan plan_gemm(const GemmProblem& problem, const Target& target);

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

/// How many columns of the epilogue's tensors fit in registers beside the sums; 0 if not even 16 do.
int columns_at_once(const GemmProblem& problem, const GemmPlan& plan);

}  // namespace tilemint::ops
