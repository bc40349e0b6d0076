// The entry points of moe_backward, and the checks of its arguments.
#include "ops/gemm_backward/outer.hpp"
#include "ops/gemm_backward/views.hpp"
#include "ops/moe/backward.hpp"
#include "tilemint/map.hpp"
#include "tilemint/weight_layout.hpp"
#include "tilemint/weights.hpp"

namespace tilemint {
namespace ops {
namespace {

MoeOptions forward_options(const MoeBackwardOptions& options) {
  return {.gate = options.gate,
          .top_k = options.top_k,
          .scoring = options.scoring,
          .renormalize = options.renormalize,
          .router_bias = options.router_bias,
          .groups = options.groups,
          .top_groups = options.top_groups,
          .routed_scale = options.routed_scale,
          .expert_ids = options.expert_ids,
          .experts = options.experts,
          .first_expert = options.first_expert,
          .activation = options.activation,
          .interleaved = options.interleaved,
          .up_bias = options.up_bias,
          .gate_bias = options.gate_bias,
          .down_bias = options.down_bias,
          .gate_limit = options.gate_limit,
          .gate_alpha = options.gate_alpha,
          .up_offset = options.up_offset,
          .up_weights = options.up_weights,
          .down_weights = options.down_weights};
}

/// Each gradient that a call may write, beside its tensor.
std::array<std::pair<Named, Named>, 8> gradients_of(const MoeBackwardArguments& given) {
  const MoeBackwardOptions& options = given.options;
  return {{{{"grad_x", options.grad_x}, {"x", given.x}},
           {{"grad_router_logits", options.grad_router_logits}, {"router_logits", given.router_logits}},
           {{"grad_up", options.grad_up}, {"up", given.up}},
           {{"grad_down", options.grad_down}, {"down", given.down}},
           {{"grad_gate", options.grad_gate}, {"gate", options.gate}},
           {{"grad_up_bias", options.grad_up_bias}, {"up_bias", options.up_bias}},
           {{"grad_gate_bias", options.grad_gate_bias}, {"gate_bias", options.gate_bias}},
           {{"grad_down_bias", options.grad_down_bias}, {"down_bias", options.down_bias}}}};
}

/// Packed weights are first dequantised.
Composite::Compose layer_backward(const MoeBackwardArguments& given) {
  return [&given](Composite& to) {
    MoeBackwardOptions options = given.options;
    if ((options.up_weights != 0 && (options.grad_up || options.grad_gate)) ||
        (options.down_weights != 0 && options.grad_down))
      refuse("moe_backward: packed weights have no gradient");
    const auto plain = [&](const Tensor& weights, std::int64_t code) {
      if (code == 0) return weights;
      const WeightLayout layout = WeightLayout::from_code(code);
      const Tensor room = to.scratch(given.x.dtype(), {extent_from_end(weights, 2), layout.n, layout.k});
      to.call(dequantize_weights, dequantize_weights_problem, weights, room, {code});
      return room;
    };
    const Tensor up = plain(given.up, options.up_weights);
    const Tensor down = plain(given.down, options.down_weights);
    if (options.gate) options.gate = plain(*options.gate, options.up_weights);
    options.up_weights = options.down_weights = 0;
    options.scratch = to.spare();
    to.call<MoeBackward>(MoeBackwardArguments{given.grad_out, given.x, given.router_logits, up, down, options});
    for (const auto& [gradient, of] : gradients_of(given)) {
      if (gradient.tensor != nullptr && given.x.size() == 0)
        to.call(map, map_problem, Expression("0"), {}, *gradient.tensor, {});
    }
  };
}

}  // namespace

Problem parse_moe_backward(const Fields::Values& values) { return parse<MoeBackward>(values); }

void MoeBackwardProblem::fields(Fields& line) {
  forward.fields(line);
  bool unaligned = !gradients_aligned;
  line.optional("unaligned_gradients", unaligned, false);
  gradients_aligned = !unaligned;
}

void MoeBackwardProblem::check() const {
  forward.check();
  if (forward.is_fp8 || forward.up.packing || forward.down.packing)
    refuse("moe_backward: its line takes only weights of 16 bits");
}

MoeBackward MoeBackward::describe(const MoeBackwardArguments& given) {
  const MoeBackwardOptions& options = given.options;
  const std::string_view call = MoeBackwardProblem::name();
  if (is_fp8(given.down.dtype()))
    refuse("{}: the weights are {}, but must have 16 bits, or be packed", call, name_of(given.down.dtype()));
  MoeBackward backward{{}, &given, forward_options(options)};
  backward.problem.forward =
      Moe::describe({given.x, given.router_logits, given.up, given.down, given.grad_out, backward.forward}).problem;
  Refusals wrong(call);
  for (const auto& pair : gradients_of(given)) wrong.check([&] { check_gradient(call, pair.first, pair.second); });
  wrong.raise();
  for (const std::optional<Tensor>& gradient : {options.grad_up, options.grad_gate, options.grad_down})
    backward.problem.gradients_aligned &= !gradient || is_aligned_outer(*gradient);
  return backward;
}

}  // namespace ops

void moe_backward(StreamRef stream, const Tensor& grad_out, const Tensor& x, const Tensor& router_logits,
                  const Tensor& up, const Tensor& down, const MoeBackwardOptions& options) {
  const ops::MoeBackwardArguments given{grad_out, x, router_logits, up, down, options};
  ops::Composite::run(stream, given, ops::layer_backward(given));
}

Problem moe_backward_problem(const Tensor& grad_out, const Tensor& x, const Tensor& router_logits, const Tensor& up,
                             const Tensor& down, const MoeBackwardOptions& options) {
  return ops::Composite::problem(ops::layer_backward({grad_out, x, router_logits, up, down, options}));
}

}  // namespace tilemint
