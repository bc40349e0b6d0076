#include "ops/gemm/cost.hpp"

#include <algorithm>
#include <array>
#include <cmath>

#include "base/integers.hpp"
#include "runtime/build.hpp"

namespace tilemint::ops {
namespace {

constexpr Rates hopper_rates{
    .launch = 1.93,
    .multiply_adds = 3.64e+06,
    .full_load = 0.183,
    .shared_reads = 3.01e+07,
    .intake = 1.02e+05,
    .padding = 3.6,
    .step = 0.175,
    .l2 = 7.44e+04,
    .memory = 2.89e+04,
    .tile = 0.477,
    .stores = 3.94e+04,
    .transposed = 0.216,
    .cluster = 0.01,
    .split = 0.997,
    .exchange = 1.58e+04,
    .second_kernel = 6.01,
    .crowding = 0.001,
};

/// Near the greatest of its arguments, and above it when two are close: limits that meet never overlap perfectly.
double slowest(double a, double b, double c) {
  const auto eighth = [](double x) { return x * x * x * x * x * x * x * x; };
  return std::sqrt(std::sqrt(std::sqrt(eighth(a) + eighth(b) + eighth(c))));
}

/// A cluster lies within one group of multiprocessors, and the groups differ in size, so wide clusters leave some idle.
std::int64_t usable_multiprocessors(const Target& target, int cluster) {
  constexpr std::array of_132{0, 132, 132, 117, 120, 110, 102, 105, 120};  // as the driver reports for an H200
  const int usable = target.sm_count * of_132.at(static_cast<std::size_t>(cluster)) / 132;
  return std::max(usable / cluster, 1) * std::int64_t{cluster};
}

double real(std::int64_t value) { return static_cast<double>(value); }

}  // namespace

Rates rates_for(const GemmProblem& problem, const Target& target) {
  Rates rates = hopper_rates;
  if (!runtime::uses_hopper(target)) rates.multiply_adds *= 0.55;
  if (!runtime::uses_hopper(target) || (problem.dtype == DType::f32 && !problem.tf32))
    rates.padding = 0.3;  // no copy engine
  if (problem.dtype == DType::f32) rates.multiply_adds = problem.tf32 ? rates.multiply_adds / 2 : 0.2e6;
  return rates;
}

double estimate_microseconds(const GemmProblem& problem, const GemmPlan& plan, const Target& target,
                             const Rates& rates) {
  const Tiling& tiling = plan.tiling;
  const Grid grid = grid_of(problem, plan);
  const double products = problem.epilogue.gated ? 2 : 1;
  const auto element = static_cast<double>(size_of(problem.dtype));
  const double out_element = plan.parts > 1 ? 4 : static_cast<double>(size_of(problem.out));
  const double width = tiling.n * products;
  const double steps = real(ceil_div(ceil_div(problem.k, tiling.k), std::int64_t{plan.split} * plan.parts));

  const int cluster = tiling.cluster() * plan.split;
  const std::int64_t blocks = grid.tiles * plan.split;
  const std::int64_t usable = usable_multiprocessors(target, cluster);
  double turns = real(ceil_div(blocks, usable));  // blocks of the busiest multiprocessor
  const double rounds = real(ceil_div(blocks, usable * tiling.resident));
  turns += rates.crowding * (std::min(rounds * tiling.resident, real(blocks)) - turns);

  // One step of k in one block.
  const double rows = real(grid.rows) / real(grid.down);
  const double cols = real(grid.cols) / real(grid.across) * products;
  const double depth = tiling.k * element;
  const double load = real(blocks) / (turns * target.sm_count);
  const double multiplying = tiling.m * width * tiling.k / rates.multiply_adds *
                             (1 + rates.full_load * load * rows * cols / (tiling.m * width));
  const double reading = tiling.m / 64.0 * (64 + width) * depth / rates.shared_reads;
  const double receiving = (rows + cols + rates.padding * (tiling.m + width - rows - cols)) * depth / rates.intake;
  const double step = std::max(slowest(multiplying, reading, receiving), rates.step) * plan.step_factor;

  const bool stores_transposed = plan.swapped != problem.c.column_major;
  const double storing =
      rows * cols / products * out_element / plan.split / rates.stores * (stores_transposed ? 1 + rates.transposed : 1);
  const double combining =
      plan.split == 1 ? 0 : rates.split + tiling.m * width * 4 * (1 - 1.0 / plan.split) / rates.exchange;
  const double ending = rates.tile + storing + combining;
  const double computing = turns * steps * step + (rounds - 1) * ending;

  // The whole device's traffic.
  const double output = real(problem.batch) * real(problem.m) * real(problem.n) * out_element * plan.parts;
  const double from_l2 = real(blocks) * steps * depth * (rows / tiling.cluster_n + cols / tiling.cluster_m);
  const double inputs = (real(problem.a_batch) * real(problem.m) + real(problem.b_batch) * real(problem.n) * products) *
                        real(problem.k) * element;
  const double l2 = (from_l2 + output) / (rates.l2 * target.sm_count);
  const double memory = (inputs + (plan.parts > 1 ? 0 : output)) / (rates.memory * target.sm_count);

  const double adding = plan.parts == 1 ? 0 : rates.second_kernel + output / (rates.l2 * target.sm_count);
  return rates.launch + (cluster > 1 ? rates.cluster : 0) + slowest(computing, l2, memory) + ending + adding;
}

}  // namespace tilemint::ops
