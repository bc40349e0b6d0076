#include "gpu/gemm_case.hpp"

#include <algorithm>
#include <array>
#include <numeric>

namespace test {
namespace {

using tilemint::Activation;

Near activate(Activation activation, Near x) {
  const double v = x.value;
  const std::array values{v, std::max(v, 0.0), v * std::erfc(-v / std::sqrt(2.0)) / 2,
                          v * (1 + std::tanh(0.7978845608028654 * (v + 0.044715 * v * v * v))) / 2,
                          v / (1 + std::exp(-v))};
  if (activation == Activation::none) return x;
  return {values.at(static_cast<std::size_t>(activation)), 1.13 * x.slack + 0x1p-21 * std::abs(v)};
}

/// Strides in any order of the last two dimensions: dense, padded to alignment or not, or now and then stepped or
/// reversed.
AnyArray laid_out(std::mt19937_64& random, DType dtype, const Sizes& extents, bool filled = true) {
  std::vector<std::size_t> order(extents.size());
  std::iota(order.rbegin(), order.rend(), 0);
  if (order.size() > 1 && random() % 3 == 0) std::swap(order[0], order[1]);
  if (order.size() > 2 && random() % 4 == 0) std::swap(order[1], order[2]);
  const bool aligned = random() % 3 != 0;
  Sizes strides(extents.size());
  std::int64_t next = !aligned && random() % 5 == 0 ? 2 : 1;
  for (const std::size_t d : order) {
    strides[d] = !aligned && random() % 8 == 0 ? -next : next;
    next *= std::max<std::int64_t>(extents[d], 1);
    next = aligned ? (next + 7) / 8 * 8 + 8 * pick(random, 0, 1) : next + pick(random, 0, 2);
  }
  AnyArray array(dtype, extents, strides, aligned ? 0 : pick(random, 0, 3));
  if (filled) array.randomize(random);
  return array;
}

void add_epilogue(std::mt19937_64& random, GemmCase& test) {
  const Sizes& all = test.out.extents;
  const auto any_type = [&] { return random() % 2 == 0 ? DType::f32 : test.out.dtype; };
  if (random() % 3 == 0) test.options.alpha = 0.25F;
  if (random() % 3 == 0) test.options.beta = -2;
  if (test.options.beta != 0) test.c = laid_out(random, any_type(), all);
  if (random() % 2 == 0)
    test.bias = laid_out(random, any_type(), random() % 4 == 0 ? Sizes{all[all.size() - 2], 1} : Sizes{all.back()});
  test.options.activation = static_cast<Activation>(random() % 5);
  if (random() % 3 == 0) test.gate = laid_out(random, test.b.dtype, test.b.extents);
  if (test.gate && random() % 2 == 0) test.gate_bias = laid_out(random, any_type(), {all.back()});
  if (random() % 3 == 0) test.residual = laid_out(random, any_type(), all);
}

}  // namespace

double broadcast_at(const AnyArray& array, const Sizes& at) {
  Sizes own(at.end() - std::ssize(array.extents), at.end());
  for (std::size_t d = 0; d < own.size(); ++d) own[d] = array.extents[d] == 1 ? 0 : own[d];
  return array.get(own);
}

tilemint::Problem GemmCase::upload() {
  copies.clear();
  for (AnyArray* array : {&a, &b, &out}) copies.emplace_back(*array);
  const auto upload_if = [&](std::optional<AnyArray>& array) {
    return array ? std::optional(copies.emplace_back(*array).tensor()) : std::nullopt;
  };
  options.c = upload_if(c);
  options.bias = upload_if(bias);
  options.gate = upload_if(gate);
  options.gate_bias = upload_if(gate_bias);
  options.residual = upload_if(residual);
  return tilemint::gemm_problem(tensor(0), tensor(1), tensor(2), options);
}

void GemmCase::launch(tilemint::StreamRef on) const { tilemint::gemm(on, tensor(0), tensor(1), tensor(2), options); }

Near GemmCase::reference(const Sizes& at) const {
  const auto term = [&](const std::optional<AnyArray>& array) { return array ? broadcast_at(*array, at) : 0; };
  const auto product = [&](const AnyArray& right, double first, double second) {
    const auto start = [&](const AnyArray& array, std::size_t k_from_end) {
      Sizes own(at.end() - std::ssize(array.extents), at.end());
      for (std::size_t d = 0; d + 2 < own.size(); ++d) own[d] = array.extents[d] == 1 ? 0 : own[d];
      own[own.size() - k_from_end] = 0;
      return own;
    };
    Sizes in_a = start(a, 1);
    Sizes in_b = start(right, 2);
    const auto each = [&](std::int64_t i) {
      in_a.back() = in_b[in_b.size() - 2] = i;
      return options.alpha * a.get(in_a) * right.get(in_b);
    };
    const Near sum = sum_of(a.extents.back(), each, options.tf32 && a.dtype == DType::f32 ? 0x1p-10 : 0);
    return Near{sum.value + first + second, sum.slack + 0x1p-22 * (std::abs(first) + std::abs(second))};
  };
  Near value = product(b, options.beta == 0 ? 0 : options.beta * term(c), term(bias));
  if (gate) {
    const Near factor = activate(options.activation, product(*gate, term(gate_bias), 0));
    value = {value.value * factor.value,
             std::abs(factor.value) * value.slack + (std::abs(value.value) + value.slack) * factor.slack};
  } else {
    value = activate(options.activation, value);
  }
  return {value.value + term(residual), value.slack + 0x1p-23 * (std::abs(value.value) + std::abs(term(residual)))};
}

void GemmCase::check() {
  copies[2].download();
  check_elements(out, [&](const Sizes& at) { return reference(at); });
}

GemmCase dense_case(std::int64_t m, std::int64_t n, std::int64_t k, DType dtype, DType out) {
  std::mt19937_64 random(m + n + k);
  GemmCase test{AnyArray(dtype, {m, k}), AnyArray(dtype, {k, n}, {1, k}), AnyArray(out, {m, n})};
  test.a.randomize(random);
  test.b.randomize(random);
  return test;
}

GemmCase random_case(std::uint64_t seed) {
  std::mt19937_64 random(seed);
  const auto extent = [&](std::int64_t most) {
    return pick(random, 1, std::array<std::int64_t, 3>{9, most / 3, most}[random() % 3]);
  };
  Sizes batch(random() % 2 == 0 ? 0 : pick(random, 1, 4));
  for (std::int64_t& count : batch) count = pick(random, 1, 3);
  const bool is_deep = random() % 5 == 0;
  const std::int64_t most = batch.size() > 1 || is_deep ? 40 : 300;
  const std::int64_t m = extent(most);
  const std::int64_t n = extent(most);
  const std::int64_t k = is_deep && batch.size() < 2 ? pick(random, 1000, 9000) : extent(150);
  const auto shape = [&](std::int64_t rows, std::int64_t cols, bool may_broadcast) {
    Sizes extents = batch;
    for (std::int64_t& count : extents) count = may_broadcast && random() % 3 == 0 ? 1 : count;
    if (may_broadcast && random() % 4 == 0) extents.clear();
    extents.insert(extents.end(), {rows, cols});
    return extents;
  };
  const std::array types{DType::bf16, DType::f16, DType::f32};
  const DType dtype = types[random() % 3];
  const DType out = random() % 2 == 0 ? dtype : types[random() % 3];
  GemmCase test{laid_out(random, dtype, shape(m, k, true)), laid_out(random, dtype, shape(k, n, true)),
                laid_out(random, out == DType::f16 && k > 150 ? DType::f32 : out, shape(m, n, false), false)};
  test.options.tf32 = random() % 2 == 0;
  test.options.batch_invariant = random() % 8 == 0;
  if (random() % 2 == 0) add_epilogue(random, test);
  return test;
}

}  // namespace test
