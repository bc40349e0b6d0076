#include "ops/gemm/emulation.hpp"

namespace tilemint::ops {
namespace {

EmulatedProduct product_of(const GemmProblem& p) { return {p.dtype, p.batch, p.m, p.n, p.k, p.scratch_limit}; }

GemmProblem native_of(GemmProblem problem) {
  problem.scratch_limit = 0;
  return problem;
}

/// The native product that runs if the data cannot be emulated.
GemmProblem fallback_of(GemmProblem problem) {
  problem.schedule = Schedule::counted;
  problem.batch_invariant = true;  // so that it has no parts, which would need scratch
  return native_of(problem);
}

}  // namespace

void check_emulation(const GemmProblem& problem) {
  if (problem.dtype != DType::f64 && problem.dtype != DType::f32)
    refuse("{}: only f64 and f32 are emulated, but the inputs are {}", problem.name(), name_of(problem.dtype));
  if (problem.is_grouped()) refuse("grouped_gemm cannot be emulated");
  if (problem.tf32) refuse("gemm: emulate keeps the precision of f32, and tf32 gives it up; choose one");
  if (problem.batch_invariant)
    refuse("gemm: an emulated product cannot be batch_invariant, since all rows choose its moduli");
  if (problem.epilogue.gated) refuse("gemm: a product with a gate cannot be emulated");
  if (problem.is_empty()) return;
  if (const std::int64_t needed = product_of(problem).scratch_bytes(); needed > problem.scratch_limit) {
    refuse("gemm: scratch_limit is {}, but this product needs at least {} bytes to be emulated", problem.scratch_limit,
           needed);
  }
}

GemmPlan plan_with_emulation(const GemmProblem& problem, const Target& target) {
  if (!product_of(problem).pays(target)) {
    const GemmPlan native = default_plan<Gemm>(native_of(problem), target);
    Footprint footprint;
    Launches dry_run(target, footprint);
    Gemm(native_of(problem)).enqueue(native, dry_run);
    if (footprint.scratch_bytes <= static_cast<std::size_t>(problem.scratch_limit)) return native;
  }
  GemmPlan plan = default_plan<Gemm>(fallback_of(problem), target);
  plan.emulates = true;
  return plan;
}

void enqueue_with_emulation(const Gemm& call, const GemmPlan& plan, Launches& to) {
  const GemmProblem& p = call.problem;
  const std::optional<Tensor>& wanted = call.options().moduli;
  const Tensor moduli = wanted ? Tensor(wanted->data(), DType::i32, {1}) : absent(1);
  if (!plan.emulates) {
    to.clear(moduli);
    return call.as(native_of(p), absent(1)).enqueue(plan, to);
  }
  const auto instance = [&](std::string_view name) {
    return fmt::format("{}<{}, {}, {}", name, device_name_of(p.dtype), device_name_of(p.out), p.rank);
  };
  const EmulatedCall operands{call.view(slot::a, 0),
                              call.view(slot::b, 0),
                              call.view(slot::out, 0),
                              moduli,
                              [&] {
                                return p.epilogue.kernel({emulation_header, instance("rebuild"), p.rank});
                              },
                              [&](ArgumentList& arguments) { call.add_terms(arguments, 0, false); }};
  const Tensor count = enqueue_emulated(product_of(p), operands, to);
  if (p.k == 0 || (p.a.aligned && p.b.aligned)) return call.as(fallback_of(p), count).enqueue(plan, to);
  ArgumentList arguments;
  arguments.add_all({operands.a, operands.b, operands.out, count});
  operands.add_terms(arguments);
  const KernelRef kernel = to.kernel([&] {
    return p.epilogue.kernel({emulation_header, instance("strided_product"), p.rank, false, 32, true});
  });
  to.launch(kernel, Tiles{p.batch * ceil_div(p.m, 64) * ceil_div(p.n, 64)}, {}, arguments);
}

}  // namespace tilemint::ops
