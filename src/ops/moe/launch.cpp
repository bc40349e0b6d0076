#include <cmath>

#include "moe/config.cuh"
#include "ops/moe/routing.hpp"
#include "runtime/repack.hpp"

namespace tilemint::ops {
namespace {

using kernels::combining_threads;
using kernels::routing_threads;

/// Up to so many tokens, one block routes and sorts them sooner than two launches would.
constexpr std::int64_t tokens_of_one_block = 64;

/// The rows of a product's input or output, with their scales if they are fp8.
struct Activations {
  Tensor values;
  std::optional<Tensor> scales{};
};

class LayerLaunches {
 public:
  LayerLaunches(const MoeProblem& problem, const MoeArguments& given, Launches& to)
      : p_(problem), given_(given), options_(given.options), to_(to) {}

  void enqueue(const MoePlan& plan) {
    const bool sorts_at_once = p_.tokens <= tokens_of_one_block && !p_.is_fp8;
    const Routed routed = route(p_, given_.router_logits, options_, sorts_at_once, to_);
    const Activations input = sorts_at_once ? Activations{given_.x} : sort(routed);
    const Activations middle = rows_of(p_.is_fp8 ? DType::e4m3 : p_.dtype, p_.intermediate);
    const Activations results = rows_of(p_.dtype, p_.hidden);
    multiply_up(plan.up, routed, input, middle);
    multiply_down(plan.down, routed, middle, results);
    combine(routed, results.values);
  }

 private:
  /// Gives the tokens as the first product takes them.
  Activations sort(const Routed& routed) {
    const auto launch = [&](KernelRef kernel, const auto&... own) {
      to_.launch(kernel, Grid{routed.blocks, routing_threads},
                 {routed.choices, routed.listed, routed.token_of_row, p_.tokens, p_.top_k, p_.local, own...});
    };
    if (!p_.is_fp8) {
      launch(to_.kernel(route_header, "sort_routing<0>"));
      return {given_.x};
    }
    const Tensor x = p_.x_aligned ? given_.x : to_.packed_like(given_.x, false);
    if (!p_.x_aligned) to_.repack("x", given_.x, x, false, false);
    const Activations quantized{to_.scratch(DType::e4m3, {p_.tokens, p_.hidden}),
                                to_.scratch(DType::f32, {p_.most_rows(), p_.hidden / 128})};
    launch(to_.kernel(route_header, "sort_and_quantize<{}>", device_name_of(p_.dtype)), x, quantized.values,
           *quantized.scales);
    return quantized;
  }

  Activations rows_of(DType dtype, std::int64_t cols) {
    Activations rows{to_.scratch(dtype, {p_.most_rows(), round_up(cols, 16)}).slice(1, 0, cols)};
    if (dtype == DType::e4m3) rows.scales = to_.scratch(DType::f32, {p_.most_rows(), cols / 128});
    return rows;
  }

  /// As the right operand of a product, unless it is packed.
  static std::optional<Tensor> turned(const std::optional<Tensor>& tensor, bool is_packed = false) {
    return tensor && !is_packed ? tensor->transposed() : tensor;
  }
  static std::optional<Tensor> as_rows(const std::optional<Tensor>& bias) {
    return bias ? std::optional(unsqueezed(*bias, 1)) : std::nullopt;
  }

  /// [experts, bytes], or empty if a matrix has gaps.
  [[nodiscard]] Tensor bytes_of_down() const {
    const Tensor& down = given_.down;
    if (p_.down.packing) return down;
    const auto size = static_cast<std::int64_t>(size_of(down.dtype()));
    const auto is_dense = [&](int inner) {
      return down.stride(inner) == 1 && down.stride(3 - inner) == down.extent(inner);
    };
    if (!is_dense(1) && !is_dense(2)) return absent(2);
    return {down.data(), DType::u8, {p_.local, p_.hidden * p_.intermediate * size}, {down.stride(0) * size, 1}};
  }

  void multiply_up(const GemmPlan& plan, const Routed& routed, const Activations& input, const Activations& output) {
    const GemmProblem product = p_.up_problem(p_.most_rows());
    if (to_.is_dry()) return Gemm(product).enqueue(plan, to_);
    const bool is_packed = static_cast<bool>(p_.up.packing);
    const std::array<Argument, 3> of_gate{options_.gate_limit > 0 ? options_.gate_limit : HUGE_VAL, options_.gate_alpha,
                                          options_.up_offset};
    Tensor up = is_packed ? given_.up : given_.up.transposed();
    GemmOptions options{.bias = as_rows(options_.up_bias),
                        .gate = turned(options_.gate, is_packed),
                        .gate_bias = as_rows(options_.gate_bias),
                        .extras = of_gate,
                        .scale_a = input.scales,
                        .scale_b = turned(options_.up_scale),
                        .scale_gate = turned(options_.gate_scale),
                        .out_scales = output.scales};
    const auto part = [](std::optional<Tensor>& gate, Tensor& both) {
      gate = every_other(both, -1, 0);
      both = every_other(both, -1, 1);
    };
    if (options_.interleaved && options.bias) part(options.gate_bias, *options.bias);
    if (options_.interleaved && !product.interleaved) part(options.gate, up);
    const Tensor experts = routed.of_groups(p_, 1);
    const Tensor next = bytes_of_down();
    Gemm(product, {input.values, up, routed.of_groups(p_, 0), output.values, options},
         {&experts, &routed.token_of_row, &next})
        .enqueue(plan, to_);
  }

  void multiply_down(const GemmPlan& plan, const Routed& routed, const Activations& input, const Activations& output) {
    const GemmProblem product = p_.down_problem(p_.most_rows());
    if (to_.is_dry()) return Gemm(product).enqueue(plan, to_);
    const Tensor down = p_.down.packing ? given_.down : given_.down.transposed();
    const GemmOptions options{
        .bias = as_rows(options_.down_bias), .scale_a = input.scales, .scale_b = turned(options_.down_scale)};
    const Tensor experts = routed.of_groups(p_, 1);
    Gemm(product, {input.values, down, routed.of_groups(p_, 0), output.values, options}, {&experts}).enqueue(plan, to_);
  }

  void combine(const Routed& routed, const Tensor& results) {
    const auto is_dense = [&](const Tensor& rows) {
      return p_.hidden % 8 == 0 && runtime::is_aligned_operand(rows, false);
    };
    const KernelRef kernel = to_.kernel("moe/combine.cuh", "combine_experts<{}, {}, {}>", device_name_of(p_.dtype),
                                        device_name_of(p_.out), std::min<std::int64_t>(p_.top_k, 8));
    to_.launch(kernel, Grid{p_.tokens * ceil_div(p_.hidden, 8 * combining_threads), combining_threads},
               {results, routed.part(p_, 0, DType::i32), routed.part(p_, 1, DType::f32), p_.top_k,
                or_absent(options_.residual, 2), given_.out,
                is_dense(given_.out) && (!options_.residual || is_dense(*options_.residual))});
  }

  const MoeProblem& p_;
  const MoeArguments& given_;
  const MoeOptions& options_;
  Launches& to_;
};

}  // namespace

Routed route(const MoeProblem& p, const Tensor& router_logits, const MoeOptions& options, bool sorts, Launches& to) {
  const std::int64_t blocks =
      sorts ? 1 : std::min<std::int64_t>(ceil_div(p.tokens, p.is_fp8 ? 1 : 8), std::min(to.target().sm_count, 128));
  const Routed routed{blocks, to.scratch(DType::i32, {3 * p.tokens * p.top_k + blocks * p.local}),
                      to.scratch(DType::i32, {2 * p.local + 1}), to.scratch(DType::i32, {p.most_rows()})};
  const auto launch = [&](KernelRef kernel, const auto&... own) {
    to.launch(kernel, Grid{blocks, routing_threads},
              {routed.choices, routed.listed, routed.token_of_row, p.top_k, options.first_expert.value_or(0), p.local,
               sorts, router_logits, own...});
  };
  if (p.has_ids) {
    launch(to.kernel(route_header, "take_routing<{}, {}>", device_name_of(p.logits), device_name_of(p.ids)),
           or_absent(options.expert_ids, 2), p.experts, options.routed_scale, to.fault_word());
  } else {
    launch(to.kernel(route_header, "route_tokens<{}, {}, {}>", device_name_of(p.logits), device_name_of(p.router_bias),
                     ceil_div(p.experts, 32)),
           or_absent(options.router_bias, 1), p.scoring == RouterScoring::sigmoid, p.groups, p.top_groups,
           options.renormalize, options.routed_scale);
  }
  return routed;
}

void Moe::enqueue(const MoePlan& plan, Launches& to) const {
  const Tensor x(placeholder(), problem.dtype, {problem.tokens, problem.hidden});
  const MoeArguments of_dry_run{x, absent(2), absent(3), absent(3), x, defaults<MoeOptions>};
  LayerLaunches(problem, given == nullptr ? of_dry_run : *given, to).enqueue(plan);
}

}  // namespace tilemint::ops
