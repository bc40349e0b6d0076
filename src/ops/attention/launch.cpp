#include "ops/attention/launch.hpp"

#include <algorithm>
#include <cmath>

#include "base/log.hpp"
#include "base/profiler.hpp"
#include "driver/device_fault.hpp"
#include "ops/attention/merge.hpp"
#include "ops/attention/op.hpp"
#include "ops/attention/tensors.hpp"
#include "ops/dispatch.hpp"
#include "ops/memo.hpp"
#include "runtime/repack.hpp"
#include "tilemint/map.hpp"

namespace tilemint {
namespace ops {
namespace {

using Operand = AttentionProblem::Operand;

/// Everything about a call that follows from its problem and its stream's target.
struct Ready {
  AttentionPlan plan;
  std::size_t scratch_bytes = 0;
  const runtime::Loaded* main = nullptr;
  const runtime::Loaded* merger = nullptr;
  driver::LaunchShape shape{};
  std::size_t usual_scratch_bytes = scratch_bytes;  ///< Of the default plan.
};

Ready make_ready(StreamRef stream, const AttentionProblem& problem, const AttentionPlan& plan, const Kernel& main) {
  Ready ready{plan, attention_scratch_bytes(problem, plan), &runtime::load(main, stream.device())};
  if (plan.most_parts > 1)
    ready.merger = &runtime::load(merging_kernel(DType::f32, problem.out, plan.deep_merge), stream.device());
  ready.shape = runtime::shape_with(*ready.main, stream, count_items(problem, plan));
  return ready;
}

Parts take_parts(const AttentionProblem& p, const AttentionPlan& plan, runtime::ScratchArena& arena) {
  Parts parts{absent(5), absent(5), absent(4)};
  if (plan.most_parts == 1) return parts;
  const PartBytes bytes = part_bytes(p, plan);
  const std::int64_t entries = p.query_entries();
  parts.outs = {arena.take(bytes.outs), DType::f32, {plan.most_parts, entries, p.heads, p.queries, p.dim}};
  parts.lses = {arena.take(bytes.lses), DType::f32, {plan.most_parts, entries, p.heads, p.queries, 1}};
  if (plan.adapts()) parts.counts = {arena.take(bytes.counts), DType::i32, {entries, p.heads, p.queries, 1}};
  return parts;
}

void launch_ready(StreamRef stream, const AttentionCall& call, const Ready& ready) {
  const AttentionProblem& p = call.problem();
  const AttentionOptions& options = call.options();
  runtime::ScratchArena arena(stream, lent_or_own(options.scratch, ready.scratch_bytes, ready.usual_scratch_bytes),
                              ready.scratch_bytes, "attention");
  const auto input = [&](Operand operand) {
    const Tensor view = call.view(operand);
    if (!is_repacked(p, ready.plan, operand)) return view;
    const Tensor packed = runtime::packed_like(view, false, arena);
    runtime::copy_operand(stream, view, packed, false, false);
    return packed;
  };
  const Tensor q = input(Operand::q);
  const Tensor k = input(Operand::k);
  const Tensor v = input(Operand::v);
  const Tensor out = call.view(Operand::o);
  const Tensor lse = call.lse_view();
  const Tensor& query_offsets = or_absent(options.query_offsets, 1);
  const Parts parts = take_parts(p, ready.plan, arena);
  const float cap = p.soft_cap();
  const bool can_fault = p.ragged_queries || p.has_lengths_on_device();
  const Tensor faults = can_fault ? driver::fault_word(stream.device()) : absent(1);
  const std::uint32_t cleared = (options.zero_outside ? 1 : 0) | (options.clear_lse_outside ? 2 : 0);  // a Cleared

  constexpr std::size_t first_extra = 21;
  // clang-format off
  std::array<Argument, first_extra + max_extras> arguments{
      q, k, v, out, lse,
      query_offsets, or_absent(options.key_offsets, 1), or_absent(options.key_lengths, 1),
      or_absent(options.page_table, 2), parts.outs, parts.lses, parts.counts, faults,
      p.batch, p.group(), cleared, p.before(), p.after(), ready.plan.usual_parts,
      cap > 0 ? call.scale() / cap : call.scale(), cap};
  // clang-format on
  std::ranges::copy(options.extras, arguments.begin() + first_extra);
  runtime::launch(*ready.main, stream, std::span(arguments).first(first_extra + options.extras.size()), ready.shape);
  if (ready.merger != nullptr)
    launch_merge(*ready.merger, ready.plan.deep_merge, stream, parts, query_offsets, out, lse);
}

/// For ragged queries that have tokens, but no sequences.
void clear_all_rows(StreamRef stream, const Tensor& out, const AttentionOptions& options) {
  const auto fill = [&](const Tensor& tensor, float value) { map(stream, Expression("x", {"x"}), {value}, tensor); };
  if (options.zero_outside) fill(out, 0);
  if (options.clear_lse_outside && options.lse) fill(*options.lse, -HUGE_VALF);
}

}  // namespace

void launch_attention(StreamRef stream, const AttentionCall& call, const AttentionPlan& plan, const Kernel* main) {
  const driver::ContextGuard guard(stream.device());
  const AttentionProblem& problem = call.problem();
  launch_ready(stream, call, make_ready(stream, problem, plan, main == nullptr ? main_kernel(problem, plan) : *main));
}

}  // namespace ops

void attention(StreamRef stream, const Tensor& q, const Tensor& k, const Tensor& v, const Tensor& out,
               const AttentionOptions& options) {
  const ProfilerRange range("attention");
  const ops::AttentionCall call(q, k, v, out, options);
  const ops::AttentionProblem& problem = call.problem();
  if (out.size() == 0) return;
  const driver::CallScope scope(stream.device());
  call.check_memory(stream);
  if (problem.is_empty()) return ops::clear_all_rows(stream, out, options);
  const ops::Ready ready = ops::remembered<ops::Ready>(problem, stream, [&](bool& is_final) {
    const auto decision = ops::Dispatch<ops::AttentionOp>::decide(stream, problem);
    ops::Ready made = ops::make_ready(stream, problem, decision.plan, decision.kernels[0]);
    made.usual_scratch_bytes = decision.usual_scratch_bytes;
    is_final = decision.is_final;
    if (settings().log == LogLevel::debug) {
      log(LogLevel::debug, "{}: {} on {} blocks, parts {} to {}", ops::line_of(problem), made.main->name,
          made.shape.grid.x, made.plan.usual_parts, made.plan.most_parts);
    }
    return made;
  });
  ops::launch_ready(stream, call, ready);
}

Problem attention_problem(const Tensor& q, const Tensor& k, const Tensor& v, const Tensor& out,
                          const AttentionOptions& options) {
  return ops::wrap(ops::AttentionCall(q, k, v, out, options).problem());
}

}  // namespace tilemint
