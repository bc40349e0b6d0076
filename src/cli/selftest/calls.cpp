// Checks the operations that have no reference of their own, through the public API.
#include <algorithm>
#include <cmath>
#include <numeric>
#include <random>

#include "cli/selftest/checks.hpp"

namespace tilemint::cli {
namespace {

using Values = std::vector<double>;

/// A dense tensor of bf16. It is NaN, or with a `deviation` random.
class Array {
 public:
  Array(StreamRef stream, std::vector<std::int64_t> extents, double deviation = NAN)
      : extents_(std::move(extents)),
        buffer_(stream, std::accumulate(extents_.begin(), extents_.end(), std::size_t{1}, std::multiplies{})) {
    static std::mt19937 engine;  // NOLINT(cert-msc32-c,cert-msc51-cpp): every run is to be the same
    std::normal_distribution<double> normal;
    std::vector<bf16> values(buffer_.size());
    for (bf16& value : values) value = bf16(static_cast<float>(deviation * normal(engine)));
    buffer_.copy_from(values);
  }

  [[nodiscard]] Tensor tensor() const { return buffer_.view(extents_); }
  [[nodiscard]] Values values() const {
    Values all;
    for (const bf16 value : buffer_.to_host()) all.push_back(static_cast<float>(value));
    return all;
  }

 private:
  std::vector<std::int64_t> extents_;
  Buffer<bf16> buffer_;
};

/// Relative and in the 2-norm, in units of two roundings to bf16.
double error_of(const Values& got, const Values& exact) {
  double wrong = 0;
  double size = 0;
  for (std::size_t i = 0; i < exact.size(); ++i) {
    wrong += (got[i] - exact[i]) * (got[i] - exact[i]);
    size += exact[i] * exact[i];
  }
  return std::isnan(wrong) ? INFINITY : std::sqrt(wrong / size) * 128;
}

double check_map(StreamRef stream) {
  const Array x(stream, {300, 1001}, 1);
  const Array y(stream, {1001}, 1);
  const Array out(stream, {300, 1001});
  map(stream, Expression("x * y + 1", {"x", "y"}), {x.tensor(), y.tensor()}, out.tensor());
  Values exact = x.values();
  const Values row = y.values();
  for (std::size_t i = 0; i < exact.size(); ++i) exact[i] = exact[i] * row[i % row.size()] + 1;
  return error_of(out.values(), exact);
}

double check_find_if(StreamRef stream) {
  const Array x(stream, {1000000}, 1);
  const Buffer<std::int64_t> out(stream, 1);
  find_if(stream, x.tensor(), Expression("x > 4"), out.view({1}));
  const Values all = x.values();
  return out.to_host()[0] == std::ranges::find_if(all, [](double one) { return one > 4; }) - all.begin() ? 0 : INFINITY;
}

/// Of silu(a * b + bias).
template <bool is_grouped>
double check_gemm_backward(StreamRef stream) {
  constexpr std::int64_t m = 300, n = 136, k = 200, groups = is_grouped ? 3 : 1;
  const std::vector<int> offsets{0, 50, 50, m};
  const std::vector<std::int64_t> of_b = is_grouped ? std::vector{groups, k, n} : std::vector{k, n};
  const Array a(stream, {m, k}, 1), b(stream, of_b, 0.1), bias(stream, {n}, 1), grad(stream, {m, n}, 1);
  const Array grad_a(stream, {m, k}), grad_b(stream, of_b), grad_bias(stream, {n});
  const GemmBackwardOptions options{.bias = bias.tensor(),
                                    .activation = Activation::silu,
                                    .grad_a = grad_a.tensor(),
                                    .grad_b = grad_b.tensor(),
                                    .grad_bias = grad_bias.tensor()};
  const Buffer<int> on_device(stream, offsets);
  if (is_grouped) grouped_gemm_backward(stream, grad.tensor(), a.tensor(), b.tensor(), on_device.view({4}), options);
  if (!is_grouped) gemm_backward(stream, grad.tensor(), a.tensor(), b.tensor(), options);

  const Values left = a.values(), right = b.values(), added = bias.values(), given = grad.values();
  Values of_left(left.size()), of_right(right.size()), of_added(n);
  for (std::int64_t at = 0; at < m * n; ++at) {
    const std::int64_t row = at / n * k, col = (is_grouped && at / n >= offsets[2] ? 2 * k * n : 0) + at % n;
    double x = added[at % n];
    for (std::int64_t i = 0; i < k; ++i) x += left[row + i] * right[col + i * n];
    const double sigmoid = 1 / (1 + std::exp(-x));
    const double slope = given[at] * sigmoid * (1 + x * (1 - sigmoid));
    of_added[at % n] += slope;
    for (std::int64_t i = 0; i < k; ++i) {
      of_left[row + i] += slope * right[col + i * n];
      of_right[col + i * n] += slope * left[row + i];
    }
  }
  return std::max({error_of(grad_a.values(), of_left), error_of(grad_b.values(), of_right),
                   error_of(grad_bias.values(), of_added)});
}

double check_linear_cross_entropy(StreamRef stream) {
  constexpr std::int64_t rows = 100, hidden = 128, classes = 3000;
  std::vector<int> targets(rows);
  for (int row = 0; row < rows; ++row) targets[row] = row * 29;
  const Buffer<int> on_device(stream, targets);
  const Array x(stream, {rows, hidden}, 1), weight(stream, {classes, hidden}, 0.1);
  const Array grad_x(stream, {rows, hidden}), grad_weight(stream, {classes, hidden});
  Buffer<float> loss(stream, 1), one(stream, 1);
  one.fill(1);
  linear_cross_entropy(stream, x.tensor(), weight.tensor(), on_device.view({rows}), loss.view({1}));
  linear_cross_entropy_backward(stream, one.view({1}), x.tensor(), weight.tensor(), on_device.view({rows}),
                                {.grad_x = grad_x.tensor(), .grad_weight = grad_weight.tensor()});

  const Values left = x.values(), right = weight.values();
  Values of_left(left.size()), of_right(right.size()), weights(classes);
  double exact = 0;
  for (std::int64_t row = 0; row < rows; ++row) {
    const double* const own = &left[row * hidden];
    for (std::int64_t i = 0; i < classes; ++i)
      weights[i] = std::exp(std::inner_product(own, own + hidden, &right[i * hidden], 0.0));
    const double total = std::accumulate(weights.begin(), weights.end(), 0.0);
    exact -= std::log(weights[targets[row]] / total) / rows;
    for (std::int64_t at = 0; at < classes * hidden; ++at) {
      const double slope = (weights[at / hidden] / total - (at / hidden == targets[row] ? 1 : 0)) / rows;
      of_left[row * hidden + at % hidden] += slope * right[at];
      of_right[at] += slope * own[at % hidden];
    }
  }
  return std::max({error_of({loss.to_host()[0]}, {exact}), error_of(grad_x.values(), of_left),
                   error_of(grad_weight.values(), of_right)});
}

/// With relu, the result is proportional to each of the weights, and to the square of x. So by Euler's theorem, the
/// inner product of each with its gradient is that of the result with its own, or twice that.
double check_moe_backward(StreamRef stream) {
  constexpr std::int64_t tokens = 300, hidden = 256, inner = 128, experts = 4;
  const Array x(stream, {tokens, hidden}, 1), logits(stream, {tokens, experts}, 1), out(stream, {tokens, hidden});
  const Array up(stream, {experts, inner, hidden}, 0.1), gate(stream, {experts, inner, hidden}, 0.1);
  const Array down(stream, {experts, hidden, inner}, 0.1), grad_x(stream, {tokens, hidden});
  const Array grad_up(stream, {experts, inner, hidden}), grad_gate(stream, {experts, inner, hidden});
  const Array grad_down(stream, {experts, hidden, inner});
  moe(stream, x.tensor(), logits.tensor(), up.tensor(), down.tensor(), out.tensor(),
      {.gate = gate.tensor(), .top_k = 2, .activation = ExpertActivation::relu});
  moe_backward(stream, out.tensor(), x.tensor(), logits.tensor(), up.tensor(), down.tensor(),
               {.gate = gate.tensor(),
                .top_k = 2,
                .activation = ExpertActivation::relu,
                .grad_x = grad_x.tensor(),
                .grad_up = grad_up.tensor(),
                .grad_down = grad_down.tensor(),
                .grad_gate = grad_gate.tensor()});
  const auto dot = [](const Array& left, const Array& right) {
    const Values all = left.values();
    return std::inner_product(all.begin(), all.end(), right.values().begin(), 0.0);
  };
  const double exact = dot(out, out);
  return error_of({dot(x, grad_x) / 2, dot(up, grad_up), dot(gate, grad_gate), dot(down, grad_down)}, Values(4, exact));
}

}  // namespace

std::vector<CheckedCall> checked_calls() {
  return {{"map", check_map},
          {"find_if", check_find_if},
          {"gemm_backward", check_gemm_backward<false>},
          {"grouped_gemm_backward", check_gemm_backward<true>},
          {"linear_cross_entropy", check_linear_cross_entropy},
          {"moe_backward", check_moe_backward}};
}

}  // namespace tilemint::cli
