#include "ops/attention/kernels.hpp"

#include <algorithm>

#include "base/integers.hpp"
#include "base/tensor/dtype.hpp"
#include "ops/attention/merge.hpp"
#include "runtime/repack.hpp"

namespace tilemint::ops {
namespace {

using Operand = AttentionProblem::Operand;
constexpr std::array inputs{Operand::q, Operand::k, Operand::v};

}  // namespace

bool is_repacked(const AttentionProblem& problem, const AttentionPlan& plan, Operand input) {
  return !problem.aligned[input] && (input == Operand::q ? !plan.tiling.packed : problem.key_rows() > 0);
}

const Kernel& main_kernel(const AttentionProblem& p, const AttentionPlan& plan) {
  const AttentionTiling& t = plan.tiling;
  const std::string_view keys = p.page > 0                                      ? "paged"
                                : p.ragged_queries || p.has_lengths_on_device() ? "varlen"
                                                                                : "dense";
  const std::string name = fmt::format(
      "attention<{}, {}, AttentionTiling{{.queries={}, .keys={}, .dim={}, .pack_gqa={}, .staged={}, .query_stages={}, "
      ".resident={}}}, KvLayout::{}, {}{}>",
      device_name_of(p.dtype), device_name_of(p.out), t.queries, t.keys, tile_dim(p), t.packed,
      p.aligned[Operand::o] && !t.packed, t.query_stages, t.resident, keys, p.soft_cap() > 0,
      rule_arguments(p.scoring));
  return built_in_kernel("#include \"attention/kernel.cuh\"\n" + rule_source(p.scoring), name, p.scoring.code);
}

std::vector<Kernel> all_kernels(const AttentionProblem& problem, const AttentionPlan& plan) {
  std::vector<Kernel> kernels{main_kernel(problem, plan)};
  if (plan.most_parts > 1) kernels.push_back(merging_kernel(DType::f32, problem.out, plan.deep_merge));
  if (std::ranges::any_of(inputs, [&](Operand input) { return is_repacked(problem, plan, input); }))
    kernels.push_back(runtime::copy_kernel(problem.dtype, 4, false));
  return kernels;
}

PartBytes part_bytes(const AttentionProblem& problem, const AttentionPlan& plan) {
  if (plan.most_parts == 1) return {};
  const auto bytes = [&](std::int64_t words_a_row) {
    return static_cast<std::size_t>(round_up(4 * words_a_row * problem.rows(), runtime::scratch_alignment));
  };
  return {bytes(plan.most_parts * problem.dim), bytes(plan.most_parts), plan.adapts() ? bytes(1) : 0};
}

std::size_t attention_scratch_bytes(const AttentionProblem& problem, const AttentionPlan& plan) {
  const PartBytes parts = part_bytes(problem, plan);
  std::size_t bytes = parts.outs + parts.lses + parts.counts;
  for (const Operand input : inputs) {
    const std::int64_t rows = input == Operand::q ? problem.rows() : problem.key_rows();
    if (is_repacked(problem, plan, input)) bytes += runtime::packed_bytes(rows, problem.dim, problem.dtype);
  }
  return bytes;
}

}  // namespace tilemint::ops
