// The launches of moe_backward. They are all named whichever gradients a call wants, so that its problem need not say.
#include <cmath>

#include "ops/gemm_backward/activation.hpp"
#include "ops/gemm_backward/outer.hpp"
#include "ops/gemm_backward/sums.hpp"
#include "ops/moe/backward.hpp"
#include "ops/moe/routing.hpp"

namespace tilemint::ops {
namespace {

class LayerBackward {
 public:
  LayerBackward(const MoeBackward& call, const MoeBackwardArguments& given, Launches& to)
      : call_(call), given_(given), to_(to) {}

  void enqueue() {
    const MoeBackwardOptions& options = given_.options;
    sort();
    const Tensor x = gathered(given_.x, p_.dtype);
    const Tensor grad_out = gathered(given_.grad_out, p_.out);
    const bool has_gate = p_.gating == Gating::separate;
    const Tensor gate_weights = options.gate.value_or(given_.up);
    const Tensor up = multiply(x, given_.up, p_.up, true, rows_of(p_.up_rows()));
    const Tensor gate = has_gate ? multiply(x, gate_weights, p_.up, true, rows_of(p_.intermediate)) : absent(2);
    const Tensor middle = multiply(grad_out, given_.down, p_.down, false, rows_of(p_.intermediate));
    through_experts(up, gate, middle, grad_out);

    to_matrices(grad_out, middle, options.grad_down);
    to_matrices(up, x, options.grad_up);
    if (has_gate) to_matrices(gate, x, options.grad_gate);
    if (p_.down.has_bias) to_bias(grad_out, options.grad_down_bias, weights_);
    if (p_.up.has_bias) to_bias(up, options.grad_up_bias);
    if (has_gate && p_.has_gate_bias) to_bias(gate, options.grad_gate_bias);
    to_router(options.grad_router_logits);

    multiply(up, given_.up, p_.up, false, x);
    if (has_gate) multiply(gate, gate_weights, p_.up, false, x, true);
    const KernelRef kernel = to_.kernel(header, "add_choices<{}>", type_);
    if (options.grad_x)
      to_.launch(kernel, Tiles{ceil_div(p_.tokens, 4) * ceil_div(p_.hidden, 512)},
                 {*options.grad_x, x, routed_.part(p_, 0, DType::i32)});
  }

 private:
  static constexpr std::string_view header = "moe_backward/kernels.cuh";

  Tensor rows_of(std::int64_t cols) { return to_.scratch(p_.dtype, {rows_, round_up(cols, 8)}).slice(1, 0, cols); }
  Tensor column(DType dtype) { return to_.scratch(dtype, {rows_}); }

  void sort() {
    const auto flat = [&](std::int64_t number, DType dtype) {
      return Tensor(routed_.part(p_, number, dtype).data(), dtype, {p_.tokens * p_.top_k});
    };
    to_.launch(to_.kernel(header, "sort_stably<0>"), Tiles{p_.local},
               {flat(2, DType::i32), flat(1, DType::f32), flat(0, DType::i32), p_.top_k, offsets_, routed_.token_of_row,
                experts_, weights_});
  }

  Tensor gathered(const Tensor& from, DType dtype) {
    const Tensor rows = rows_of(p_.hidden);
    to_.launch(to_.kernel(header, "gather_tokens<{}, {}>", device_name_of(dtype), type_),
               Tiles{ceil_div(rows_, 8) * ceil_div(p_.hidden, 512)},
               {rows, from, offsets_, routed_.token_of_row, experts_, weights_});
    return rows;
  }

  /// Gives `out`. The weights are `transposed` as in the forward pass, or else as they are.
  Tensor multiply(const Tensor& a, const Tensor& weights, ExpertWeights layout, bool transposed, const Tensor& out,
                  bool adds = false) {
    GemmProblem product{
        .batch = p_.local, .m = p_.expected_rows(), .n = out.extent(1), .k = a.extent(1), .b_batch = p_.local};
    product.dtype = product.b_dtype = product.out = p_.dtype;
    product.b = {layout.along_k == transposed, layout.aligned};
    product.c.aligned = product.n % 8 == 0;
    product.schedule = Schedule::groups;
    if (adds) product.epilogue[term::residual] = {Spread::matrix, p_.dtype};
    const GemmPlan plan = default_plan<Gemm>(product, to_.target());
    product.m = rows_;
    const Tensor b = transposed ? weights.transposed() : weights;
    const GemmOptions options{.residual = adds ? std::optional(out) : std::nullopt};
    (to_.is_dry() ? Gemm(product) : Gemm(product, {a, b, offsets_, out, options}, {})).enqueue(plan, to_);
    return out;
  }

  void through_experts(const Tensor& up, const Tensor& gate, const Tensor& middle, const Tensor& grad_out) {
    const MoeOptions& options = call_.forward;
    const KernelRef kernel = to_.kernel(header, "experts_backward<{}, {}, {}, {}, {}, {}>", type_,
                                        device_name_of(p_.biases), act_of(activation_of(p_.activation)),
                                        p_.gating != Gating::none, p_.gating == Gating::interleaved, p_.is_clamped);
    to_.launch(
        kernel, Tiles{ceil_div(rows_, 8)},
        {up, gate, middle, grad_out, or_absent(options.up_bias, 2), or_absent(options.gate_bias, 2),
         or_absent(options.down_bias, 2), options.gate_limit > 0 ? options.gate_limit : HUGE_VAL, options.gate_alpha,
         options.up_offset, offsets_, routed_.token_of_row, experts_, weights_, grad_weights_});
  }

  void to_matrices(const Tensor& a, const Tensor& b, const std::optional<Tensor>& gradient) {
    const OuterArguments arguments{a, b, offsets_, or_absent(gradient, 3)};
    GroupedOuter{{p_.dtype, p_.dtype, DType::i32, call_.problem.gradients_aligned}, &arguments}.enqueue({}, to_);
  }

  void to_bias(const Tensor& rows, const std::optional<Tensor>& gradient, const std::optional<Tensor>& weights = {}) {
    enqueue_sums(
        to_, {unsqueezed(rows, 0), gradient.value_or(Tensor(placeholder(), p_.biases, {0, 0})), 1, offsets_, weights});
  }

  void to_router(const std::optional<Tensor>& gradient) {
    const MoeOptions& options = call_.forward;
    const std::int64_t width = std::max<std::int64_t>(next_power_of_two(p_.has_ids ? p_.top_k : p_.experts), 32);
    const KernelRef kernel = to_.kernel(header, "router_backward<{}, {}>", device_name_of(p_.logits), width);
    if (!gradient) return;
    to_.launch(kernel, Tiles{ceil_div(p_.tokens, 4096 / width)},
               {*gradient, given_.router_logits, routed_.part(p_, 2, DType::i32), routed_.part(p_, 1, DType::f32),
                routed_.part(p_, 0, DType::i32), grad_weights_, p_.has_ids, p_.scoring == RouterScoring::sigmoid,
                options.renormalize, options.routed_scale, options.first_expert.value_or(0)});
  }

  const MoeBackward& call_;
  const MoeBackwardArguments& given_;
  Launches& to_;
  const MoeProblem& p_ = call_.problem.forward;
  const std::string_view type_ = device_name_of(p_.dtype);
  const std::int64_t rows_ = p_.most_rows();
  const Routed routed_ = route(p_, given_.router_logits, call_.forward, false, to_);
  const Tensor offsets_ = to_.scratch(DType::i32, {p_.local + 1});
  const Tensor experts_ = column(DType::i32);
  const Tensor weights_ = column(DType::f32);
  const Tensor grad_weights_ = column(DType::f32);
};

}  // namespace

void MoeBackward::enqueue(OnlyPlan /*plan*/, Launches& to) const {
  const MoeBackwardArguments of_dry_run{absent(2), absent(2), absent(2), absent(3), absent(3)};
  LayerBackward(*this, given == nullptr ? of_dry_run : *given, to).enqueue();
}

}  // namespace tilemint::ops
