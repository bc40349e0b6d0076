// The plans of the kernels for a decode step; see kernels_templates/gemm/skinny.cuh.
#include "ops/gemm/plan.hpp"
#include "runtime/lowering.hpp"

namespace tilemint::ops {
namespace {

/// A step has 16 KiB of weights, or beside 16 rows of a and few of b, half of that. The next product gains from a ring
/// of them only if this one uses it faster than memory fills it, and the work of a norm is for each step.
std::optional<GemmPlan> dense_plan(const GemmProblem& p, const Target& target) {
  const bool is_k_major = p.a.aligned && !p.a.column_major && p.b.aligned && p.b.column_major && p.gate_aligned;
  if (!(p.has_norm() || p.constant_weights) || p.m > 16 || p.k % 64 != 0 || size_of(p.dtype) != 2 || !is_k_major)
    return std::nullopt;
  const bool is_wide = !p.epilogue.gated && (can_fuse_norm(p) || p.n >= std::int64_t{64} * target.sm_count);
  const int depth = p.m == 1 && !is_wide && !p.epilogue.gated ? 512 : 256;
  return GemmPlan{.tiling = {.m = p.m == 1 ? 1 : 16, .n = is_wide ? 32 : 16, .k = depth, .resident = 2},
                  .uses_tma = true,
                  .skinny = true,
                  .fuses_norm = can_fuse_norm(p)};
}

/// A step has 512 bytes of each row of weights. More rows of a would be several times as large as those.
std::optional<GemmPlan> weight_only_plan(const GemmProblem& p) {
  const kernels::Coding coding = p.packing.coding();
  if (p.m != 1 || p.k % (32 * coding.in_word()) != 0 || coding.entry_bytes() == 1 || p.packing.group() < 128)
    return std::nullopt;
  return GemmPlan{.tiling = {.m = 1, .n = 16, .k = 128 * coding.in_word(), .resident = 2},
                  .uses_tma = true,
                  .swapped = true,
                  .skinny = true};
}

}  // namespace

std::int64_t skinny_blocks(const GemmProblem& problem, const GemmPlan& plan, const Target& target) {
  const std::int64_t tiles = ceil_div(problem.n, plan.tiling.n);
  return ceil_div(tiles, ceil_div(tiles, std::int64_t{plan.tiling.resident} * target.sm_count));
}

Plans<GemmPlan> skinny_plans(const GemmProblem& p, const Target& target) {
  if (!runtime::uses_tma(target) || p.is_empty() || p.k == 0 || p.batch != 1 || p.rank != 3 ||
      p.schedule != Schedule::all || p.has_out_scales() || p.batch_invariant)
    return {};
  const std::optional<GemmPlan> plan = p.packing ? weight_only_plan(p) : dense_plan(p, target);
  if (!plan) return {};
  // The rates are in bytes a microsecond. The other plans' estimates have their start and their end
  // too, most of which the overlap hides here.
  const double row = static_cast<double>(p.k) * (p.epilogue.gated ? 2 : 1) * (p.packing ? p.packing.bytes() : 2);
  const double of_all =
      row * static_cast<double>(p.n) / (3.3e4 * runtime::relative_bandwidth(target) * target.sm_count);
  const auto rows = static_cast<double>(ceil_div(p.n, skinny_blocks(p, *plan, target)));
  const double of_block = row * std::max<double>(rows, plan->tiling.n) / (p.packing ? 2.5e4 : 4.5e4);
  return {{*plan, std::max(of_all, of_block) + (has_separate_norm(p, *plan) ? norm_launch_microseconds : 0)}};
}

}  // namespace tilemint::ops
