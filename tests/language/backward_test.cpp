// The smaller kernels of training, on the host lowering.
#include "rows/backward.cuh"

#include "cross_entropy/kernel.cuh"
#include "gemm/activation_backward.cuh"
#include "gemm/grouped_outer.cuh"
#include "language/runner.hpp"
#include "sums/kernel.cuh"

using namespace test;
using namespace tilemint::kernels;

namespace {

double slope_of(const auto& f, double x) { return (f(x + 1e-5) - f(x - 1e-5)) / 2e-5; }

template <RowKind kind, RowTiling tiling>
void check_norm(std::mt19937_64& random, std::int64_t cols) {
  const std::int64_t rows = pick(random, 1, 9);
  const auto parts = static_cast<u32>(pick(random, 1, ceil_div(rows, tiling.rows)));
  Array<f32, 3> x(random, {2, rows, cols}), grad_out(random, x.extents), grad_x(x.extents), terms({2, rows, 4}),
      none({0, 0, 0});
  Array<f32, 1> weight(random, {cols}), grad_weight({cols}), grad_bias({kind == RowKind::layer_norm ? cols : 0});
  Array<f32> of_weight({parts, cols}), of_bias({parts, grad_bias.size()});
  if (tiling.loops) KERNEL(find_row_terms<kind, f32, f32, f32>)(x, grad_out, weight, 0.0F, 0.25F, terms);
  KERNEL(rows_backward<kind, f32, f32, f32, f32, tiling>)
  (grad_x, x, grad_out, none, weight, 0.0F, 0.25F, terms, parts, true, of_weight, of_bias, false);
  KERNEL(add_weight_gradients<f32, f32, 128>)(of_weight, of_bias, grad_weight, grad_bias);

  // A row's normalised values, with `value` in one column.
  const auto normed = [&](std::int64_t row, std::int64_t col, double value) {
    std::vector<double> all(cols);
    for (std::int64_t i = 0; i < cols; ++i) all[i] = i == col ? value : x(row / rows, row % rows, i);
    const auto mean = [&](auto f) {
      return sum_of(cols, [&](std::int64_t i) { return f(all[i]); }).value / double(cols);
    };
    const double centre = kind == RowKind::layer_norm ? mean([](double a) { return a; }) : 0;
    const double deviation = std::sqrt(mean([&](double a) { return (a - centre) * (a - centre); }) + 0.25);
    for (double& one : all) one = (one - centre) / deviation;
    return all;
  };
  check_elements(grad_x, [&](const Sizes& at) {
    const auto loss = [&](double value) {
      const auto all = normed(at[0] * rows + at[1], at[2], value);
      return sum_of(cols, [&](std::int64_t i) { return all[i] * weight(i) * grad_out(at[0], at[1], i); }).value;
    };
    return Near{slope_of(loss, x.get(at)), 1e-5};
  });
  const auto down = [&](std::int64_t col, auto factor) {
    return Near{
        sum_of(2 * rows, [&](std::int64_t row) { return factor(row) * grad_out(row / rows, row % rows, col); }).value,
        1e-5};
  };
  check_elements(grad_weight, [&](const Sizes& at) {
    return down(at[0], [&](std::int64_t row) { return normed(row, -1, 0)[at[0]]; });
  });
  check_elements(grad_bias, [&](const Sizes& at) { return down(at[0], [](std::int64_t) { return 1.0; }); });
}

template <RowTiling tiling, bool capped>
void check_cross_entropy(std::mt19937_64& random, std::int64_t classes) {
  const std::int64_t rows = pick(random, 1, 9);
  constexpr float cap = 1.5F;
  Array<f32, 3> logits(random, {2, rows, classes}), gradient(logits.extents);
  Array<f32> losses({2, rows}), grad_out(random, {2, rows});
  Array<i32> targets({2, rows});
  targets.randomize(random, -1, static_cast<int>(std::min<std::int64_t>(classes - 1, random() % 2 == 0 ? 2 : classes)));
  u64 fault = 0;
  host::launch<cross_entropy<f32, i32, tiling, capped, true>>(gradient.view(), logits.view(), 0, targets.view(), -1,
                                                              cap, losses.view(), grad_out.view(), Tensor<f32, 1>{},
                                                              host::tensor(&fault, 1, 1));
  const auto loss = [&](const Sizes& row, std::int64_t col, double value) {
    const auto score = [&](std::int64_t i) {
      const double logit = i == col ? value : logits(row[0], row[1], i);
      return capped ? cap * std::tanh(logit / cap) : logit;
    };
    const auto target = static_cast<std::int64_t>(targets(row[0], row[1]));
    return target < 0
               ? 0
               : std::log(sum_of(classes, [&](std::int64_t i) { return std::exp(score(i)); }).value) - score(target);
  };
  check_elements(losses, [&](const Sizes& at) { return Near{loss(at, -1, 0), 1e-5}; });
  check_elements(gradient, [&](const Sizes& at) {
    return Near{grad_out(at[0], at[1]) * slope_of([&](double value) { return loss(at, at[2], value); }, logits.get(at)),
                1e-5};
  });
  CHECK(fault == 0);
}

template <Act act>
void check_gate(std::mt19937_64& random, double (*f)(double)) {
  Array<f32, 3> value(random, {1, 9, 300}), gate(random, value.extents), grad_out(random, value.extents);
  Array<f32, 3> of_value(value.extents), of_gate(value.extents);
  KERNEL(activation_backward<f32, f32, f32, act, true>)(of_value, of_gate, grad_out, value, gate);
  check_elements(of_value, [&](const Sizes& at) { return Near{grad_out.get(at) * f(gate.get(at)), 1e-5}; });
  check_elements(of_gate, [&](const Sizes& at) {
    return Near{grad_out.get(at) * value.get(at) * slope_of(f, gate.get(at)), 1e-5};
  });
}

}  // namespace

TEST_CASE("the norms' gradients are their difference quotients, for rows that are held or read twice", "[backward]") {
  WITH_SEEDS(4);
  check_norm<RowKind::rms_norm, RowTiling{.rows = 4, .cols = 64, .warps = 1}>(random, 8 * pick(random, 1, 8));
  check_norm<RowKind::layer_norm, RowTiling{.cols = 128, .warps = 1, .unaligned = true}>(random, pick(random, 1, 128));
  check_norm<RowKind::layer_norm, RowTiling{.cols = 32, .warps = 1, .loops = true, .unaligned = true}>(
      random, pick(random, 1, 100));
}

TEST_CASE("cross-entropy gives each row's loss and gradient, and zeros for an ignored row", "[backward]") {
  WITH_SEEDS(4);
  check_cross_entropy<RowTiling{4, 64, 1}, false>(random, 8 * pick(random, 1, 8));
  check_cross_entropy<RowTiling{1, 32, 1, 1, false, true, true}, true>(random, pick(random, 1, 200));
}

TEST_CASE("a gate's gradients follow each activation", "[backward]") {
  std::mt19937_64 random(0);
  check_gate<Act::silu>(random, [](double x) { return x / (1 + std::exp(-x)); });
  check_gate<Act::gelu>(random, [](double x) { return x / 2 * std::erfc(-x / std::sqrt(2.0)); });
  check_gate<Act::gelu_tanh>(
      random, [](double x) { return x / 2 * (1 + std::tanh(0.7978845608028654 * (x + 0.044715 * x * x * x))); });
}

TEST_CASE("each group's matrix and bias get the gradient of its own rows, and an empty group zeros", "[backward]") {
  WITH_SEEDS(4);
  const std::int64_t m = 8 * pick(random, 1, 12), n = 8 * pick(random, 1, 12), rows = 300,
                     middle = pick(random, 9, 200);
  const std::array<std::int64_t, 4> starts{pick(random, 0, 9), middle, middle, pick(random, 200, rows)};
  Array<i32, 1> offsets({4});
  offsets.each([&](const Sizes& at) { offsets.set(at, static_cast<double>(starts[at[0]])); });
  Array<bf16> a(random, {m, rows}, {1, m}), b(random, {rows, n});
  Array<f32, 3> outer({3, m, n}), sums({3, 1, n});
  const auto over = [&](std::int64_t group, auto term) {
    return sum_of(starts[group + 1] - starts[group], [&](std::int64_t i) { return term(starts[group] + i); });
  };
  KERNEL(grouped_outer<bf16, f32, i32, 64, 64, 64, true>)(a, b, outer, offsets, 2.0F);
  check_elements(outer, [&](const Sizes& at) {
    return over(at[0], [&](std::int64_t row) { return 2 * a(at[1], row) * b(row, at[2]); });
  });
  Array<bf16, 3> c(random, {1, rows, n});
  Array<f32, 1> weights(random, {rows});
  KERNEL(sum_rows<bf16, f32, i32, 32, 128>)(c, sums, 1.0F, offsets, weights);
  check_elements(sums, [&](const Sizes& at) {
    return over(at[0], [&](std::int64_t row) { return weights(row) * c(0, row, at[2]); });
  });
}
