// The entry points of attention_backward, and the checks of its arguments.
#include "ops/attention/backward_reference.hpp"
#include "ops/attention/sequences.hpp"
#include "runtime/repack.hpp"
#include "tilemint/map.hpp"

namespace tilemint {

void attention_backward(StreamRef stream, const Tensor& grad_out, const Tensor& q, const Tensor& k, const Tensor& v,
                        const Tensor& out, const Tensor& lse, const Tensor& grad_q, const Tensor& grad_k,
                        const Tensor& grad_v, const AttentionBackwardOptions& options) {
  if (ops::run<ops::AttentionBackward>(
          stream, ops::AttentionBackwardArguments{grad_out, q, k, v, out, lse, grad_q, grad_k, grad_v, options}))
    return;
  for (const Tensor* gradient : {&grad_q, &grad_k, &grad_v, ops::or_null(options.grad_sinks)}) {
    if (gradient != nullptr) map(stream, Expression("0"), {}, *gradient);
  }
}

Problem attention_backward_problem(const Tensor& grad_out, const Tensor& q, const Tensor& k, const Tensor& v,
                                   const Tensor& out, const Tensor& lse, const Tensor& grad_q, const Tensor& grad_k,
                                   const Tensor& grad_v, const AttentionBackwardOptions& options) {
  return ops::problem_of<ops::AttentionBackward>(
      ops::AttentionBackwardArguments{grad_out, q, k, v, out, lse, grad_q, grad_k, grad_v, options});
}

namespace ops {
namespace {

AttentionOptions forward_options(const AttentionBackwardArguments& given) {
  const AttentionBackwardOptions& options = given.options;
  return {.scale = options.scale,
          .causal = options.causal,
          .window = options.window,
          .soft_cap = options.soft_cap,
          .lse = given.lse,
          .query_offsets = options.query_offsets,
          .key_offsets = options.key_offsets,
          .key_lengths = options.key_lengths,
          .window_left = options.window_left,
          .window_right = options.window_right,
          .chunk = options.chunk,
          .alignment = options.alignment,
          .mask = options.mask,
          .block_mask = options.block_mask,
          .mask_block = options.mask_block,
          .sinks = options.sinks,
          .alibi_slopes = options.alibi_slopes,
          .left_padding = options.left_padding,
          .dropout = options.dropout,
          .seed = options.seed,
          .seed_value = options.seed_value};
}

}  // namespace

Problem parse_attention_backward(const Fields::Values& values) { return parse<AttentionBackward>(values); }

void BackwardProblem::fields(Fields& line) {
  forward.fields(line);
  bool unaligned = !gradients_aligned;
  line.optional("unaligned_gradients", unaligned, (forward.dim | forward.value_dim) % 8 != 0);
  gradients_aligned = !unaligned;
}

void BackwardProblem::check() const {
  forward.check();
  Refusals wrong(name());
  wrong.unless(!is_fp8(forward.cache), "k and v are {}, but must be bf16 or f16", name_of(forward.cache));
  wrong.unless(!forward.has_wide_heads(), "the head sizes are {} and {}, but must be at most 256", forward.dim,
               forward.value_dim);
  wrong.unless(forward.page == 0 && !forward.has_cache_rows && !forward.has_user_code(),
               "it takes no pages, cache_rows or expressions");
  wrong.check([&] {
    check_rows(name(), forward.key_entries(), forward.heads,
               ceil_div(forward.keys, 16) + (forward.ragged_keys ? forward.batch : 0));
  });
  wrong.check([&] { check_rows(name(), forward.batch, forward.heads, 16); });
  wrong.raise();
}

AttentionBackward AttentionBackward::describe(const AttentionBackwardArguments& given) {
  const AttentionBackwardOptions& options = given.options;
  const std::string_view call = BackwardProblem::name();
  AttentionBackward backward{{}, &given, forward_options(given)};
  const AttentionArguments of_forward{given.q, given.k, given.v, given.out, backward.forward};
  const Attention forward = Attention::describe(of_forward);
  backward.scale = forward.scale;
  BackwardProblem& p = backward.problem;
  p.forward = forward.problem;
  p.forward.scoring = {};  // which the forward pass needs for a scale that is not positive
  Refusals wrong(call);
  wrong.check([&] { p.check(); });
  for (const auto& [gradient, of] : {std::pair<Named, Named>({"grad_out", given.grad_out}, {"out", given.out}),
                                     {{"grad_q", given.grad_q}, {"q", given.q}},
                                     {{"grad_k", given.grad_k}, {"k", given.k}},
                                     {{"grad_v", given.grad_v}, {"v", given.v}},
                                     {{"grad_lse", options.grad_lse}, {"lse", given.lse}},
                                     {{"grad_sinks", options.grad_sinks}, {"sinks", options.sinks}}})
    wrong.check([&, &gradient = gradient, &of = of] { check_gradient(call, gradient, of); });
  wrong.raise();
  p.forward.aligned[Role::o] = given.grad_out.dtype() == p.forward.dtype &&
                               runtime::is_aligned_operand(given.grad_out, false) &&
                               runtime::is_aligned_operand(given.out, false);
  for (const Tensor* gradient : {&given.grad_q, &given.grad_k, &given.grad_v})
    p.gradients_aligned &= runtime::is_aligned_operand(*gradient, false, true);
  return backward;
}

}  // namespace ops
}  // namespace tilemint
