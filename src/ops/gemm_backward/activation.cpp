#include "ops/gemm_backward/activation.hpp"

#include "ops/gemm_backward/arguments.hpp"

namespace tilemint::ops {

Problem parse_activation_backward(const Fields::Values& values) { return parse<ActivationBackward>(values); }

void ActivationProblem::fields(Fields& line) {
  line.required("dtype", dtype);
  line.choice("activation", activation, {"none", "relu", "gelu", "gelu_tanh", "silu"});
  line.optional("gate", gated, false);
  line.optional("before", before, dtype);
  line.optional("grad_out", grad_out, dtype);
}

void ActivationProblem::check() const {
  for (const DType type : {dtype, before, grad_out}) {
    if (!is_float(type)) refuse("{}: a tensor is {}, but must be bf16, f16, f32 or f64", name(), name_of(type));
  }
}

std::string act_of(Activation activation) {
  return fmt::format("Act::{}",
                     std::array{"none", "relu", "gelu", "gelu_tanh", "silu"}.at(static_cast<std::size_t>(activation)));
}

ActivationBackward ActivationBackward::describe(const ActivationArguments& given) {
  ActivationBackward call{
      {given.grad_value.dtype(), given.value.dtype(), given.grad_out.dtype(), given.activation, given.gate.has_value(),
       given.value.size() > 0},
      MergedDims({&given.grad_value, or_null(given.grad_gate), &given.grad_out, &given.value, or_null(given.gate)},
                 given.value.rank() - 1)};
  call.problem.check();
  call.dims.keep(2);
  return call;
}

void ActivationBackward::enqueue(OnlyPlan /*plan*/, Launches& to) const {
  const ActivationProblem& p = problem;
  const KernelRef kernel =
      to.kernel("gemm/activation_backward.cuh", "activation_backward<{}, {}, {}, {}, {}>", device_name_of(p.dtype),
                device_name_of(p.before), device_name_of(p.grad_out), act_of(p.activation), p.gated);
  to.for_each(dims.slices(), [&](std::int64_t i) {
    to.launch(kernel, {dims.rows(0, i), dims.rows(1, i), dims.rows(2, i), dims.rows(3, i), dims.rows(4, i)});
  });
}

}  // namespace tilemint::ops
