#include "ops/gemm/cost.hpp"

#include <algorithm>
#include <array>
#include <cmath>

#include "base/integers.hpp"
#include "runtime/lowering.hpp"
#include "tile/core/raster.cuh"

namespace tilemint::ops {
namespace {

/// Near the greatest of the limits, and above it when two are close, since limits that meet never overlap perfectly.
/// More `squarings` make the corner sharper.
template <int squarings, class... Limits>
double slowest(Limits... limits) {
  if constexpr (squarings == 0) {
    return (limits + ...);
  } else {
    return std::sqrt(slowest<squarings - 1>(limits * limits...));
  }
}

double real(std::int64_t value) { return static_cast<double>(value); }

double bandwidth(const Target& target, const Rates& rates) {
  return rates.memory * runtime::relative_bandwidth(target) * target.sm_count;
}

/// About as many as the kernel's ring gets.
double stages_of(const Tiling& tiling, double stage_bytes, const Target& target) {
  const double for_output = 4096 + 128 * std::min(tiling.m, 192);
  return std::clamp(std::floor((real(target.shared_bytes) / tiling.resident - for_output) / stage_bytes), 2.0, 12.0);
}

/// What a step gains in microseconds with promotion: a wait for each interval, and the work on its scales.
double promotion_cost(const GemmProblem& problem, const GemmPlan& plan, double elements, const Rates& rates) {
  if (!problem.promotes()) return 0;
  const Tiling& tiling = plan.tiling;
  const double exposed = tiling.overlap == Overlap::double_buffer ? 0 : tiling.m == 64 ? 1 + rates.lone_promotion : 1;
  const double waits = (rates.promotion * exposed / tiling.resident + rates.promoted * elements) * tiling.k / 128;
  if (problem.scaling == Scaling::mx) return 3 * waits + 1.5e-4 * elements;
  const bool has_many = problem.scaling == Scaling::lines || (problem.scaling == Scaling::blocks && plan.swapped);
  return waits + (has_many                             ? rates.column_scales * elements
                  : problem.scaling == Scaling::blocks ? rates.block_scales / tiling.resident
                                                       : 0);
}

/// The time of the kernels that copy or normalise operands into scratch.
double repacking_cost(const GemmProblem& problem, const GemmPlan& plan, double a_bytes, double b_bytes,
                      const Target& target, const Rates& rates) {
  const auto copy = [&](OperandLayout layout, bool is_right, double bytes) {
    if (!route_of(problem, plan, layout, is_right).repacked) return 0.0;
    return rates.second_kernel + 2 * bytes / bandwidth(target, rates);
  };
  const double norm =
      has_separate_norm(problem, plan) ? norm_launch_microseconds + 2 * a_bytes / bandwidth(target, rates) : 0;
  return norm + copy(problem.a, false, a_bytes) + copy(problem.b, true, b_bytes);
}

/// Of one multiprocessor in a microsecond. The rate is stated for 16-bit operands on wgmma.
double multiply_adds(const GemmProblem& problem, const Target& target, const Rates& rates) {
  const double rate = rates.multiply_adds * runtime::relative_matmul_rate(target, problem.loaded_type(), problem.tf32);
  if (problem.is_portable()) return rate / (problem.dtype == DType::f64 ? 15.2 : 16.7);
  return rate * 2 / static_cast<double>(size_of(problem.loaded_type()));
}

/// The least time for the threads to dequantize a step's weights. `sharing` blocks are on the multiprocessor at once.
double dequantizing_time(const GemmProblem& problem, const Tiling& tiling, double height, double sharing,
                         const Rates& rates) {
  if (!problem.packing) return 0;
  const kernels::Coding coding = problem.packing.coding();
  const bool is_fused = coding.is_integer() && !coding.has_zeros && problem.dtype == DType::bf16;
  const double weights = height * tiling.k * (is_fused ? 1 : 1 + rates.fp4 * (coding.is_integer() ? 0.5 : 1));
  const int warpgroups = tiling.m == 256 ? 2 : tiling.m / 64;
  return slowest<1>(weights / rates.dequantized, weights / (rates.lone_dequantized * warpgroups * sharing));
}

/// The share of the products that are computed. In a group's last tile, a warpgroup without rows skips its own.
double busy_share(const GemmProblem& problem, const GemmPlan& plan, const TileGrid& grid, const Rates& rates) {
  if (!problem.is_grouped() || plan.swapped || !plan.uses_tma || plan.tiling.m == 64) return 1;
  const double busy = real(grouped_tiles(problem, 64)) * 64 / (real(grid.down) * plan.tiling.m);
  return std::min(busy + rates.sparse_rows * (1 - busy), 1.0);
}

/// The bytes of the kernel's operands, where those that cross between the halves of L2 count for more. The blocks that
/// share a tile of one operand are neighbours, and mostly in one GPC; those that share one of the other are far apart.
double operand_traffic(const GemmProblem& problem, const GemmPlan& plan, const TileGrid& grid, double left,
                       double right, const Rates& rates) {
  const Tiling& tiling = plan.tiling;
  const double groups = problem.is_grouped() ? real(filled_groups(problem)) : 1;
  const double down = real(grid.down) / (plan.swapped ? 1 : groups);
  const double across = real(grid.across) / (plan.swapped ? groups : 1);
  const bool along_rows = tile::detail::goes_along_rows(down * tiling.m, across * tiling.n);
  const int cluster = tiling.cluster() * plan.split;
  const double to_next_gpc = std::min(cluster / 16.0 + (cluster > 1 ? rates.scatter : 0), 1.0);
  const auto factor = [&](double readers, bool are_neighbours) {
    const double other_gpcs = std::max(readers - 1, 0.0) * (are_neighbours ? to_next_gpc : 1);
    return 1 + rates.fabric * (1 - std::exp2(-other_gpcs));
  };
  return left * factor(across / tiling.cluster_n, along_rows) + right * factor(down / tiling.cluster_m, !along_rows);
}

}  // namespace

double estimate_microseconds(const GemmProblem& problem, const GemmPlan& plan, const Target& target,
                             const Rates& rates) {
  const Tiling& tiling = plan.tiling;
  const TileGrid grid = grid_of(problem, plan);
  const double products = problem.epilogue.gated ? 2 : 1;
  const auto element = static_cast<double>(size_of(problem.loaded_type()));
  const double out_element = static_cast<double>(size_of(plan.parts > 1 ? problem.accumulator_type() : problem.out));
  const auto [down, across] = plan.swapped ? std::pair(products, 1.0) : std::pair(1.0, products);
  const double height = tiling.m * down;
  const double width = tiling.n * across;
  const double weight = problem.packing ? problem.packing.bytes() : element;
  const double left_size = weight / element;  // of an element of the left operand, over one of the right
  const double steps = real(ceil_div(ceil_div(problem.k, tiling.k), std::int64_t{plan.split} * plan.parts));

  const int cluster = tiling.cluster() * plan.split;
  const std::int64_t blocks = grid.tiles * plan.split;
  const std::int64_t usable = runtime::usable_multiprocessors(target, cluster);
  const double waves = real(ceil_div(blocks, usable));
  const double rounds = real(ceil_div(blocks, usable * tiling.resident));
  // The blocks of the busiest multiprocessor.
  const double turns = waves + rates.crowding * (std::min(rounds * tiling.resident, real(blocks)) - waves);

  // One step of k in one block.
  const double rows = real(grid.rows) / real(grid.down) * down;
  const double cols = real(grid.cols) / real(grid.across) * across;
  const double depth = tiling.k * element;
  const double load = real(blocks) / (turns * target.sm_count);
  const double multiplying = height * width * tiling.k / multiply_adds(problem, target, rates) *
                             busy_share(problem, plan, grid, rates) *
                             (1 + rates.full_load * load * rows * cols / (height * width));
  // Each reader takes all of the right operand: a warpgroup for wgmma, but a warp for mma.sync beside a loader.
  const double readers = plan.uses_tma && !plan.uses_wgmma ? std::min(tiling.m / 16, 8) : height / 64;
  const double reading = readers * (height / readers * left_size + width) * depth / rates.shared_reads;
  const double receiving =
      (rows * left_size + cols + rates.padding * ((height - rows) * left_size + width - cols)) * depth / rates.intake;
  const double issuing = rates.step + rates.slice * depth / 32;
  const double waiting =
      rates.latency / (stages_of(tiling, (height * left_size + width) * depth, target) - 1) * rounds / turns;
  const double step = slowest<3>(multiplying, reading, receiving, issuing, waiting,
                                 dequantizing_time(problem, tiling, height, turns / rounds, rates)) *
                          plan.step_factor * (transposes_left(problem, plan) ? 1 + rates.left_transposed : 1) +
                      promotion_cost(problem, plan, tiling.m * width, rates);

  const bool stores_transposed = plan.swapped != problem.c.column_major;
  const double storing =
      rows * cols / products * out_element / plan.split / rates.stores * (stores_transposed ? 1 + rates.transposed : 1);
  const double combining = plan.split == 1 ? 0
                                           : rates.split + rates.member * plan.split +
                                                 height * width * 4 * (1 - 1.0 / plan.split) / rates.exchange;
  const bool ping_pongs = tiling.overlap == Overlap::ping_pong;
  const double fusing =
      (problem.epilogue.is_plain() && !problem.packing) || plan.parts > 1 ? 0 : rates.epilogue * height * width;
  const double ending = rates.tile + (storing + fusing) * (ping_pongs ? 1 + rates.lone_epilogue : 1) + combining;
  const double between = ping_pongs ? rates.handover + std::max(ending - steps * step, 0.0) / 2 : ending;
  const double computing = turns * steps * step + (rounds - 1) * between;

  // The whole device's traffic.
  const double elements = real(problem.out_batch()) * real(problem.m) * real(problem.n);
  const double output = elements * out_element * plan.parts;
  const double from_l2 = real(blocks) * steps * depth * (rows * left_size / tiling.cluster_n + cols / tiling.cluster_m);
  const double weights = real(problem.is_grouped() ? filled_groups(problem) : problem.b_batch);
  const double a_bytes = real(problem.a_batch) * real(problem.m) * real(problem.k) * element;
  const double b_bytes = weights * real(problem.n) * products * real(problem.k) * weight;
  const double l2 = (from_l2 + output) / (rates.l2 * target.sm_count);
  const double idle = std::max(1 - load, 0.0);
  const double operands =
      operand_traffic(problem, plan, grid, plan.swapped ? b_bytes : a_bytes, plan.swapped ? a_bytes : b_bytes, rates);
  const double memory = (operands + (plan.parts > 1 ? 0 : output)) / bandwidth(target, rates) *
                        (1 + rates.narrow_lines * 128 / (depth * left_size)) * (1 + rates.idle_memory * idle * idle);

  const double addends = elements * real(round_up(plan.parts, reduction_tile(plan).parts));
  const double adding = plan.parts == 1 ? 0 : rates.second_kernel + rates.part * plan.parts + addends / rates.added;
  const bool leaves_room = 2 * blocks <= std::int64_t{target.sm_count} * tiling.resident;
  const double starting = rates.launch + plan.extra_time + (leaves_room ? 0 : rates.late_start) +
                          (tiling.cluster() > 1 ? rates.multicast : 0);
  return starting + slowest<2>(computing, memory) + l2 + ending + adding +
         repacking_cost(problem, plan, a_bytes, b_bytes, target, rates);
}

}  // namespace tilemint::ops
