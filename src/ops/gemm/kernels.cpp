#include "ops/gemm/kernels.hpp"

#include "base/tensor/dtype.hpp"
#include "runtime/repack.hpp"

namespace tilemint::ops {
namespace {

Route route(const GemmProblem& problem, Lie lie, bool is_right) {
  // The tensor cores can transpose only 16-bit elements, and TMA cannot start a group within a line.
  const bool lies_along_k = problem.tf32 || size_of(problem.dtype) == 1 || (problem.is_grouped() && !is_right);
  const bool column_major = lies_along_k ? is_right : lie.column_major;
  const bool crosswise = column_major != lie.column_major;
  return {column_major, problem.k > 0 && (!lie.aligned || crosswise || problem.widened), crosswise};
}

std::string_view order(bool column_major) { return column_major ? "column_major" : "row_major"; }

/// The members of a Layout that most products leave out.
std::string variant(const GemmProblem& p, const GemmPlan& plan) {
  constexpr std::array scalings{"none", "blocks", "lines", "mx"};
  constexpr std::array schedules{"all", "groups", "long_groups", "counted"};
  if (p.loaded_scaling() == Scaling::none && p.schedule == Schedule::all)
    return p.fast ? ", .summing=Summing::fast" : "";
  return fmt::format(", .summing=Summing::{}, .scaling=Scaling::{}, .schedule=Schedule::{}, .swapped={}",
                     p.fast ? "fast" : "accurate", scalings.at(static_cast<std::size_t>(p.loaded_scaling())),
                     schedules.at(static_cast<std::size_t>(p.schedule)), plan.swapped);
}

std::string input_types(const GemmProblem& p, const GemmPlan& plan) {
  if (p.dtype == p.b_dtype || p.widened) return std::string(p.tf32 ? "tile::tf32" : device_name_of(p.loaded_type()));
  return fmt::format("Mixed<{}, {}>", device_name_of(plan.swapped ? p.b_dtype : p.dtype),
                     device_name_of(plan.swapped ? p.dtype : p.b_dtype));
}

/// Arguments by position, in the order that all the templates share.
std::string tiling_and_layout(const GemmProblem& problem, const GemmPlan& plan) {
  const Tiling& t = plan.tiling;
  const Routes routes = routes_of(problem);
  const bool left = plan.swapped ? !routes.b.column_major : routes.a.column_major;
  const bool right = plan.swapped ? !routes.a.column_major : routes.b.column_major;
  return fmt::format(
      "Tiling{{.m={}, .n={}, .k={}, .cluster_m={}, .cluster_n={}, .resident={}}}, "
      "Layout{{.a={}, .b={}, .c={}, .c_aligned={}, .rank={}{}{}}}",
      t.m, t.n, t.k, t.cluster_m, t.cluster_n, t.resident, order(left), order(right),
      order(problem.c.column_major != plan.swapped), problem.c.aligned || plan.parts > 1, problem.rank,
      variant(problem, plan), problem.has_long_sums() && plan.parts == 1 ? ", .long_sums=true" : "");
}

}  // namespace

const Kernel& finishing_kernel(std::string source, std::string name, const GemmProblem& problem, bool swapped,
                               int columns) {
  const EpilogueShape& epilogue = problem.epilogue;
  if (!epilogue.is_plain()) {
    const std::string parameters = finish_parameters(epilogue, problem.rank);
    name += parameters.empty() ? ", tilemint::kernels::Epilogue" : ", tilemint::kernels::Epilogue, " + parameters;
    source += finish_source(epilogue, swapped, columns);
  }
  return built_in_kernel(source, name + ">", epilogue.custom);
}

Routes routes_of(const GemmProblem& problem) {
  Routes routes{route(problem, problem.a, false), route(problem, problem.b, true),
                route(problem, {problem.b.column_major, problem.gate_aligned}, true)};
  routes.gate.repacked &= problem.epilogue.gated;
  return routes;
}

const Kernel& main_kernel(const GemmProblem& problem, const GemmPlan& plan) {
  const std::string source =
      fmt::format("{}#include \"gemm/kernel.cuh\"\n", problem.is_portable() ? "#define TILE_PORTABLE\n" : "");
  const std::string types = input_types(problem, plan);
  const std::string arguments = tiling_and_layout(problem, plan);
  if (plan.parts > 1) return built_in_kernel(source, fmt::format("gemm_split_k<{}, {}>", types, arguments));
  return finishing_kernel(source,
                          fmt::format("{}<{}, {}, {}", problem.epilogue.gated ? "gated_gemm" : "gemm", types,
                                      device_name_of(problem.out), arguments),
                          problem, plan.swapped, columns_at_once(problem, plan));
}

const Kernel& adding_kernel(const GemmProblem& problem) {
  const std::string_view sum =
      problem.has_long_sums() ? "Mixed<tile::i32, tile::i64>" : device_name_of(problem.sum_type());
  return finishing_kernel("#include \"gemm/kernel.cuh\"\n",
                          fmt::format("reduce_split_k<{}, {}, {}", sum, device_name_of(problem.out), problem.rank),
                          problem, problem.c.column_major, 0);
}

const Kernel& widening_kernel(DType dtype, int rank) {
  return built_in_kernel("#include \"quantize/kernel.cuh\"\n",
                         fmt::format("dequantize_mx<{}, {}>", device_name_of(dtype), rank));
}

std::vector<Kernel> all_kernels(const GemmProblem& problem, const GemmPlan& plan) {
  std::vector<Kernel> kernels{main_kernel(problem, plan)};
  if (plan.parts > 1) kernels.push_back(adding_kernel(problem));
  if (problem.widened) {
    kernels.push_back(widening_kernel(problem.dtype, problem.rank));
    if (problem.b_dtype != problem.dtype) kernels.push_back(widening_kernel(problem.b_dtype, problem.rank));
    return kernels;
  }
  const Routes routes = routes_of(problem);
  for (const bool crosswise : {false, true}) {
    const auto needs = [&](const Route& route) { return route.repacked && route.crosswise == crosswise; };
    if (needs(routes.a) || needs(routes.b) || needs(routes.gate) || (!crosswise && !problem.scales_aligned))
      kernels.push_back(runtime::copy_kernel(problem.dtype, problem.rank, crosswise));
  }
  return kernels;
}

std::size_t gemm_scratch_bytes(const GemmProblem& problem, const GemmPlan& plan) {
  const auto packed = [](bool column_major, std::int64_t matrices, std::int64_t rows, std::int64_t cols, DType dtype) {
    return runtime::packed_bytes(matrices * (column_major ? cols : rows), column_major ? rows : cols, dtype);
  };
  const auto input = [&](const Route& route, std::int64_t matrices, std::int64_t rows, std::int64_t cols) {
    return route.repacked ? packed(route.column_major, matrices, rows, cols, problem.loaded_type()) : 0;
  };
  // The parts' sums lie in scratch as the output does, so that adding them needs no transposition.
  const std::size_t parts = plan.parts > 1 ? packed(problem.c.column_major, problem.batch * plan.parts, problem.m,
                                                    problem.n, problem.sum_type())
                                           : 0;
  const auto scales = [&](std::int64_t matrices, std::int64_t lines) {
    return problem.scales_aligned || problem.widened
               ? 0
               : packed(false, matrices, lines, round_up(problem.scales_along_k(), 4), DType::u8);
  };
  const Routes routes = routes_of(problem);
  return scales(problem.a_batch, problem.m) + scales(problem.b_batch, problem.n) * (problem.epilogue.gated ? 2 : 1) +
         input(routes.a, problem.a_batch, problem.m, problem.k) +
         input(routes.b, problem.b_batch, problem.k, problem.n) +
         input(routes.gate, problem.b_batch, problem.k, problem.n) + parts;
}

}  // namespace tilemint::ops
