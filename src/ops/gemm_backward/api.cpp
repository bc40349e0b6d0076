// The backward passes of gemm and grouped_gemm, as composites.
#include "ops/gemm_backward/activation.hpp"
#include "ops/gemm_backward/arguments.hpp"
#include "ops/gemm_backward/outer.hpp"
#include "ops/gemm_backward/sums.hpp"
#include "ops/gemm_backward/views.hpp"
#include "runtime/repack.hpp"
#include "tilemint/map.hpp"
#include "tilemint/rows.hpp"
#include "tilemint/rows_backward.hpp"
#include "tilemint/weight_layout.hpp"
#include "tilemint/weights.hpp"

namespace tilemint {
namespace ops {
namespace {

class ProductBackward {
 public:
  ProductBackward(Composite& to, const Tensor& grad_out, const Tensor& a, const Tensor& b, const Tensor* offsets,
                  const GemmBackwardOptions& options)
      : to_(to),
        grad_out_(grad_out),
        a_(a),
        b_(b),
        offsets_(offsets),
        options_(options),
        forward_(forward_options(options)) {}

  void compose() {
    check();
    const bool has_steps = options_.activation != Activation::none || options_.gate;
    if (options_.grad_residual) sum_term(grad_out_, *options_.grad_residual);
    const bool needs_input = options_.grad_b || options_.grad_gate || (has_steps && !options_.value_before);
    const Tensor input = options_.norm_weight && needs_input ? normalized() : a_;
    const auto [of_value, of_gate] =
        has_steps ? through_activation(input) : std::pair(as_operand(grad_out_), std::optional<Tensor>());
    if (options_.grad_bias) sum_term(of_value, *options_.grad_bias);
    if (options_.grad_c && options_.beta.value_or(0) == 0)
      to_.call(map, map_problem, Expression("0"), {}, *options_.grad_c, {});
    if (options_.grad_c && options_.beta.value_or(0) != 0)
      sum_term(of_value, *options_.grad_c, options_.beta.value_or(0));
    if (options_.grad_gate_bias && of_gate) sum_term(*of_gate, *options_.grad_gate_bias);
    if (options_.grad_a || options_.grad_norm_weight) to_input(of_value, of_gate);
    if (options_.grad_b) to_matrix(input, of_value, *options_.grad_b);
    if (options_.grad_gate && of_gate) to_matrix(input, *of_gate, *options_.grad_gate);
  }

 private:
  static GemmOptions forward_options(const GemmBackwardOptions& options) {
    return {.alpha = options.alpha,
            .beta = options.beta,
            .c = options.c,
            .bias = options.bias,
            .activation = options.activation,
            .gate = options.gate,
            .gate_bias = options.gate_bias,
            .residual = options.residual,
            .tf32 = options.tf32,
            .weights = options.weights,
            .norm_weight = options.norm_weight,
            .norm_eps = options.norm_eps,
            .norm_zero_centered = options.norm_zero_centered};
  }

  [[nodiscard]] std::string_view call() const {
    return offsets_ == nullptr ? "gemm_backward" : "grouped_gemm_backward";
  }
  [[nodiscard]] DType number() const { return a_.dtype() == DType::f64 ? DType::f64 : DType::f32; }

  void check() const {
    const GemmBackwardOptions& options = options_;
    if (!is_float(a_.dtype()) || !is_float(grad_out_.dtype()))
      refuse("{}: a is {} and grad_out {}, but they must be bf16, f16, f32 or f64", call(), name_of(a_.dtype()),
             name_of(grad_out_.dtype()));
    const Tensor out(placeholder(), grad_out_.dtype(), grad_out_.extents());
    offsets_ == nullptr ? gemm_problem(a_, b_, out, forward_) : grouped_gemm_problem(a_, b_, *offsets_, out, forward_);
    Refusals wrong(call());
    wrong.unless(options.weights == 0 || !(options.grad_b || options.grad_gate), "packed weights have no gradient");
    for (const auto& [gradient, of] :
         {std::pair<Named, Named>({"grad_a", options.grad_a}, {"a", a_}),
          {{"grad_b", options.grad_b}, {"b", b_}},
          {{"grad_c", options.grad_c}, {"c", options.c}},
          {{"grad_bias", options.grad_bias}, {"bias", options.bias}},
          {{"grad_gate", options.grad_gate}, {"gate", options.gate}},
          {{"grad_gate_bias", options.grad_gate_bias}, {"gate_bias", options.gate_bias}},
          {{"grad_residual", options.grad_residual}, {"residual", options.residual}},
          {{"grad_norm_weight", options.grad_norm_weight}, {"norm_weight", options.norm_weight}},
          {{"value_before", options.value_before}, {"grad_out", grad_out_}},
          {{"gate_before", options.gate_before}, {"grad_out", grad_out_}}})
      wrong.check([&, &gradient = gradient, &of = of] { check_gradient(call(), gradient, of); });
    wrong.unless(options.gate_before.has_value() == (options.value_before && options.gate),
                 "gate_before goes with value_before and a gate");
    wrong.raise();
  }

  void multiply(const Tensor& a, const Tensor& b, const Tensor& out, GemmOptions options) {
    options.alpha = options_.alpha;
    options.tf32 = options_.tf32;
    options.scratch = to_.spare();
    options.zero_outside = offsets_ != nullptr;
    offsets_ == nullptr ? to_.call(gemm, gemm_problem, a, b, out, options)
                        : to_.call(grouped_gemm, grouped_gemm_problem, a, b, *offsets_, out, options);
  }

  Tensor normalized() {
    const Tensor normed = to_.scratch(a_.dtype(), a_.extents());
    to_.call(rms_norm, rms_norm_problem, a_, normed,
             {.weight = options_.norm_weight, .eps = options_.norm_eps, .zero_centered = options_.norm_zero_centered});
    return normed;
  }

  /// Of a's type, and such that a product need not repack it.
  Tensor as_operand(const Tensor& tensor, bool by_rows = false) {
    const bool is_aligned =
        runtime::is_aligned_operand(tensor, false) || (!by_rows && runtime::is_aligned_operand(tensor, true));
    if (tensor.dtype() == a_.dtype() && is_aligned) return tensor;
    const Tensor copy = to_.scratch(a_.dtype(), tensor.extents());
    copy_into(to_, tensor, copy);
    return copy;
  }

  /// The gradients of what went into the activation, and into the gate.
  std::pair<Tensor, std::optional<Tensor>> through_activation(const Tensor& input) {
    const auto recomputed = [&](const Tensor& b, GemmOptions terms) {
      const Tensor before = to_.scratch(grad_out_.dtype(), grad_out_.extents());
      terms.weights = options_.weights;
      multiply(input, b, before, terms);
      return before;
    };
    const bool is_kept = options_.value_before.has_value();
    const Tensor value = is_kept ? *options_.value_before
                                 : recomputed(b_, {.beta = options_.beta, .c = options_.c, .bias = options_.bias});
    const std::optional<Tensor> gate =
        is_kept || !options_.gate ? options_.gate_before : recomputed(*options_.gate, {.bias = options_.gate_bias});
    const auto room_for = [&](const Tensor& before) {
      return !is_kept && before.dtype() == a_.dtype() ? before : to_.scratch(a_.dtype(), before.extents());
    };
    const Tensor of_value = room_for(value);
    const std::optional<Tensor> of_gate = gate ? std::optional(room_for(*gate)) : std::nullopt;
    to_.call<ActivationBackward>(ActivationArguments{options_.activation, grad_out_, value, gate, of_value, of_gate});
    return {of_value, of_gate};
  }

  /// The gradient of a tensor of the epilogue.
  void sum_term(const Tensor& gradient, const Tensor& out, double factor = 1) {
    if (offsets_ == nullptr) return sum_into(to_, gradient, out, factor);
    const std::int64_t groups = offsets_->size() - 1;
    if (extent_from_end(out, 2) == 1) {
      const Tensor sums = to_.scratch(number(), {groups, gradient.extent(1)}, true);
      to_.call<SumRows>(SumArguments{unsqueezed(gradient, 0), sums, 1, *offsets_, {}, to_.spare()});
      return sum_into(to_, unsqueezed(sums, 1), out, factor);
    }
    // Each row counts for its own group alone.
    const bool by_group = extent_from_end(out, 3) != 1;
    static const auto& masked = *new Expression("index / cols % rows >= first && index / cols % rows < end ? x : 0",
                                                {"x", "first", "end", "rows", "cols"});
    const auto bounds = [&](std::int64_t first, std::int64_t end) {
      return unsqueezed(unsqueezed(offsets_->slice(0, first, end), 1), 1);
    };
    const Tensor own = to_.scratch(gradient.dtype(), {by_group ? groups : 1, gradient.extent(0), gradient.extent(1)});
    const Tensor first = bounds(0, by_group ? groups : 1);
    const Tensor end = bounds(by_group ? 1 : groups, groups + 1);
    to_.call(map, map_problem, masked,
             std::array<Argument, 5>{gradient, first, end, gradient.extent(0), gradient.extent(1)}, own, {});
    sum_into(to_, own, out, factor);
  }

  /// [..., n, k]
  Tensor transposed_matrix(const Tensor& b, std::optional<Tensor>& room) {
    if (options_.weights == 0) return b.transposed();
    const WeightLayout layout = WeightLayout::from_code(options_.weights);
    Extents extents = extents_of(b);
    extents.back() = layout.n;
    extents.push_back(layout.k);
    if (!room) room = to_.scratch(a_.dtype(), extents);
    to_.call(dequantize_weights, dequantize_weights_problem, b, *room, {options_.weights});
    return *room;
  }

  void to_input(const Tensor& of_value, const std::optional<Tensor>& of_gate) {
    Extents extents = extents_of(grad_out_);
    extents.back() = a_.extent(-1);
    const bool is_broadcast = Tensor(nullptr, DType::u8, extents).size() != a_.size();
    const bool is_direct = !is_broadcast && !options_.norm_weight && options_.grad_a;
    const Tensor product = is_direct ? broadcast_to(*options_.grad_a, extents)
                                     : to_.scratch(is_broadcast ? number() : a_.dtype(), extents);
    std::optional<Tensor> room;
    multiply(of_value, transposed_matrix(b_, room), product, {});
    if (of_gate && options_.gate)
      multiply(*of_gate, transposed_matrix(*options_.gate, room), product, {.residual = product});
    if (is_direct) return;
    if (!options_.norm_weight && options_.grad_a) return sum_into(to_, product, *options_.grad_a);
    const Tensor of_normed =
        is_broadcast ? to_.scratch(number(), a_.extents())
                     : Tensor(product.data(), product.dtype(), a_.extents(), product.strides().last(a_.rank()));
    if (is_broadcast) sum_into(to_, product, of_normed);
    to_.call(rms_norm_backward, rms_norm_backward_problem, of_normed, a_, options_.grad_a.value_or(of_normed),
             {options_.norm_weight,
              options_.norm_eps,
              options_.norm_zero_centered,
              {},
              options_.grad_norm_weight,
              to_.spare()});
  }

  void to_matrix(const Tensor& input, const Tensor& gradient, const Tensor& out) {
    if (offsets_ != nullptr) {
      if (input.extent(0) == 0) return to_.call(map, map_problem, Expression("0"), {}, out, {});
      return to_.call<GroupedOuter>(
          OuterArguments{as_operand(input, true), as_operand(gradient, true), *offsets_, out, options_.alpha});
    }
    Extents extents = extents_of(gradient);
    extents[extents.size() - 2] = input.extent(-1);
    if (Tensor(nullptr, DType::u8, extents).size() == out.size())
      return multiply(input.transposed(), gradient, broadcast_to(out, extents), {});
    const Tensor matrix(out.data(), out.dtype(), out.extents().last(2), out.strides().last(2));
    if (matrix.size() == out.size()) {  // all the batch shares it, so the batch is more of the same rows
      Extents of_input = extents_of(gradient);
      of_input.back() = input.extent(-1);
      return multiply(flat_input(to_, broadcast_to(input, of_input), 1).transposed(), flat_input(to_, gradient, 1),
                      matrix, {});
    }
    const Tensor products = to_.scratch(number(), extents);
    multiply(input.transposed(), gradient, products, {});
    sum_into(to_, products, out);
  }

  Composite& to_;
  const Tensor& grad_out_;
  const Tensor& a_;
  const Tensor& b_;
  const Tensor* offsets_;
  const GemmBackwardOptions& options_;
  GemmOptions forward_;
};

Composite::Compose product_backward(const Tensor& grad_out, const Tensor& a, const Tensor& b, const Tensor* offsets,
                                    const GemmBackwardOptions& options) {
  return [&, offsets](Composite& to) { ProductBackward(to, grad_out, a, b, offsets, options).compose(); };
}

}  // namespace
}  // namespace ops

void gemm_backward(StreamRef stream, const Tensor& grad_out, const Tensor& a, const Tensor& b,
                   const GemmBackwardOptions& options) {
  ops::Composite::run(stream, ops::GemmBackwardArguments{grad_out, a, b, options},
                      ops::product_backward(grad_out, a, b, nullptr, options));
}

Problem gemm_backward_problem(const Tensor& grad_out, const Tensor& a, const Tensor& b,
                              const GemmBackwardOptions& options) {
  return ops::Composite::problem(ops::product_backward(grad_out, a, b, nullptr, options));
}

void grouped_gemm_backward(StreamRef stream, const Tensor& grad_out, const Tensor& a, const Tensor& b,
                           const Tensor& offsets, const GemmBackwardOptions& options) {
  ops::Composite::run(stream, ops::GroupedGemmBackwardArguments{grad_out, a, b, offsets, options},
                      ops::product_backward(grad_out, a, b, &offsets, options));
}

Problem grouped_gemm_backward_problem(const Tensor& grad_out, const Tensor& a, const Tensor& b, const Tensor& offsets,
                                      const GemmBackwardOptions& options) {
  return ops::Composite::problem(ops::product_backward(grad_out, a, b, &offsets, options));
}

}  // namespace tilemint
