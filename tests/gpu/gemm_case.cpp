#include "gpu/gemm_case.hpp"

#include <algorithm>
#include <array>
#include <numeric>

#include "support/parallel.hpp"

namespace test {
namespace {

using tilemint::Activation;

std::int64_t from_end(const AnyArray& array, std::size_t back) {
  return back <= array.extents.size() ? array.extents[array.extents.size() - back] : 1;
}

Near activate(Activation activation, Near x, double unit) {
  const double v = x.value;
  const std::array values{v, std::max(v, 0.0), v * std::erfc(-v / std::sqrt(2.0)) / 2,
                          v * (1 + std::tanh(0.7978845608028654 * (v + 0.044715 * v * v * v))) / 2,
                          v / (1 + std::exp(-v))};
  if (activation == Activation::none) return x;
  return {values.at(static_cast<std::size_t>(activation)), 1.13 * x.slack + 8 * unit * std::abs(v)};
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
    const std::int64_t unit = tilemint::size_of(dtype) == 1 ? 16 : 8;
    next = aligned ? (next + unit - 1) / unit * unit + unit * pick(random, 0, 1) : next + pick(random, 0, 2);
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
  if (test.options.beta) test.c = laid_out(random, any_type(), all);
  if (random() % 2 == 0)
    test.bias = laid_out(random, any_type(), random() % 4 == 0 ? Sizes{all[all.size() - 2], 1} : Sizes{all.back()});
  test.options.activation = static_cast<Activation>(random() % 5);
  if (random() % 3 == 0) test.gate = laid_out(random, test.b.dtype, test.b.extents);
  if (test.gate && random() % 2 == 0) test.gate_bias = laid_out(random, any_type(), {all.back()});
  if (random() % 3 == 0) test.residual = laid_out(random, any_type(), all);
}

/// Scales of any format, which bring the sums near 1. Their leading extents are those of their operand, or missing.
void add_scales(std::mt19937_64& random, GemmCase& test) {
  const std::int64_t m = from_end(test.a, 2), n = from_end(test.b, 1), k = from_end(test.a, 1);
  const bool is_integer = test.a.dtype == DType::i8;
  const auto format = random() % (is_integer ? 4 : 6);
  const bool is_mx = format >= 4;
  const auto scales = [&](const AnyArray& operand, std::int64_t rows, std::int64_t cols) {
    Sizes extents(operand.extents.begin(), random() % 4 == 0 ? operand.extents.begin() : operand.extents.end() - 2);
    if (!extents.empty() || rows * cols != 1 || is_mx) extents.insert(extents.end(), {rows, cols});
    AnyArray array = laid_out(random, is_mx ? DType::e8m0 : DType::f32, extents, false);
    array.each(
        [&](const Sizes& at) { array.set(at, static_cast<double>(pick(random, 1, 9)) / (is_integer ? 900 : 16)); });
    return array;
  };
  const std::int64_t steps = format < 2 ? 1 : is_mx ? (k + 31) / 32 : (k + 127) / 128;
  const auto lines = [&](std::int64_t all) { return format < 2 && random() % 2 == 0 ? 1 : all; };
  if (format > 0 || random() % 2 == 0) test.scale_a = scales(test.a, lines(m), steps);
  if (format == 0 && test.scale_a) return;
  test.scale_b = scales(test.b, steps, format == 2 ? (n + 127) / 128 : lines(n));
  if (!test.gate) return;
  test.scale_gate = test.scale_b;
  test.scale_gate->each([&](const Sizes& at) {
    test.scale_gate->set(at, test.scale_b->get(at) * static_cast<double>(pick(random, 1, 2)));
  });
}

void add_groups(std::mt19937_64& random, GemmCase& test) {
  const std::int64_t groups = test.b.extents[0], m = test.out.extents[0];
  Sizes offsets(groups + 1);
  for (std::int64_t& offset : offsets) offset = random() % 4 == 0 ? m / 2 : pick(random, 0, m);
  std::ranges::sort(offsets);
  test.offsets = laid_out(random, random() % 2 == 0 ? DType::i32 : DType::i64, {groups + 1}, false);
  test.offsets->each([&](const Sizes& at) { test.offsets->set(at, static_cast<double>(offsets[at[0]])); });
  if (test.bias && random() % 2 == 0) test.bias = laid_out(random, test.bias->dtype, {groups, 1, test.out.extents[1]});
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
  options.scale_a = upload_if(scale_a);
  options.scale_b = upload_if(scale_b);
  options.scale_gate = upload_if(scale_gate);
  if (const auto groups = upload_if(offsets))
    return tilemint::grouped_gemm_problem(tensor(0), tensor(1), *groups, tensor(2), options);
  return tilemint::gemm_problem(tensor(0), tensor(1), tensor(2), options);
}

void GemmCase::launch(tilemint::StreamRef on) const {
  if (offsets) return tilemint::grouped_gemm(on, tensor(0), tensor(1), copies.back().tensor(), tensor(2), options);
  tilemint::gemm(on, tensor(0), tensor(1), tensor(2), options);
}

Near GemmCase::product(const Sizes& at, const AnyArray& right, const std::optional<AnyArray>& right_scale) const {
  const auto start = [&](const AnyArray& array, std::size_t k_from_end) {
    Sizes own(at.end() - std::ssize(array.extents), at.end());
    for (std::size_t d = 0; d + 2 < own.size(); ++d) own[d] = array.extents[d] == 1 ? 0 : own[d];
    own[own.size() - k_from_end] = 0;
    return own;
  };
  const auto scale = [&](const std::optional<AnyArray>& scales, std::int64_t i, bool is_left) {
    if (!scales) return 1.0;
    Sizes where = at;
    where[where.size() - (is_left ? 1 : 2)] = i / (scales->dtype == DType::e8m0 ? 32 : 128);
    if (!is_left && from_end(*scales, 1) != from_end(right, 1)) where.back() /= 128;
    return broadcast_at(*scales, where);
  };
  Sizes in_a = start(a, 1);
  Sizes in_b = start(right, 2);
  const std::int64_t k = a.extents.back();
  long double sum = 0;
  double sizes = 0;
  double factor = 0;
  for (std::int64_t i = 0; i < k; ++i) {
    if (i % 32 == 0) factor = options.alpha * scale(scale_a, i, true) * scale(right_scale, i, false);
    in_a.back() = in_b[in_b.size() - 2] = i;
    const long double term = static_cast<long double>(factor) * a.get(in_a) * right.get(in_b);
    sum += term;
    sizes += std::abs(static_cast<double>(term));
  }
  // Tensor cores cut partial sums instead of rounding them, and Hopper's keep 14 bits of those of fp8.
  const double root = std::sqrt(static_cast<double>(k));
  double error = (a.dtype == DType::f64 ? 0x1p-53 : 0x1p-23) * (4 + root);
  if (options.tf32 && a.dtype == DType::f32) error += 0x1p-10;
  if (a.dtype >= DType::e4m3) error += options.fast_sums ? 0x1p-14 * (16 + root) : 0x1p-10;
  return {static_cast<double>(sum), out.dtype == DType::i32 ? 0 : sizes * error};
}

Near GemmCase::reference(Sizes at) const {
  if (offsets) {
    std::int64_t group = -1;
    while (group + 1 < offsets->size() && (*offsets)(group + 1) <= static_cast<double>(at[0])) ++group;
    if (group < 0 || group + 1 == offsets->size()) return {out.dtype == DType::i32 ? -1 : NAN};
    at.insert(at.begin(), group);
  }
  const double unit = out.dtype == DType::i32 ? 0 : out.dtype == DType::f64 ? 0x1p-53 : 0x1p-24;
  const auto term = [&](const std::optional<AnyArray>& array) { return array ? broadcast_at(*array, at) : 0; };
  const auto plus = [&](Near sum, double first, double second) {
    return Near{sum.value + first + second, sum.slack + 4 * unit * (std::abs(first) + std::abs(second))};
  };
  Near value = plus(product(at, b, scale_b), options.beta.value_or(0) == 0 ? 0 : *options.beta * term(c), term(bias));
  if (gate) {
    const Near factor = activate(options.activation, plus(product(at, *gate, scale_gate), term(gate_bias), 0), unit);
    value = {value.value * factor.value,
             std::abs(factor.value) * value.slack + (std::abs(value.value) + value.slack) * factor.slack};
  } else {
    value = activate(options.activation, value, unit);
  }
  return {value.value + term(residual), value.slack + 2 * unit * (std::abs(value.value) + std::abs(term(residual)))};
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

GemmCase random_case(std::uint64_t seed, DType dtype, bool grouped) {
  std::mt19937_64 random(seed);
  const bool is_deep = random() % 5 == 0;
  const std::int64_t m = pick(random, 1, is_deep || random() % 3 == 0 ? 20 : 300);
  const std::int64_t n = pick(random, 1, is_deep ? 140 : 300);
  const std::int64_t k = is_deep ? pick(random, 8, 40) * 128 : pick(random, 1, 400);
  Sizes batch(grouped ? 1 : random() % 3 == 0 ? pick(random, 1, 2) : 0);
  for (std::int64_t& count : batch) count = pick(random, 1, grouped ? 9 : 2);
  const auto shape = [&](std::int64_t rows, std::int64_t cols, bool is_batched) {
    Sizes extents = is_batched ? batch : Sizes{};
    extents.insert(extents.end(), {rows, cols});
    return extents;
  };
  const bool is_exact = dtype == DType::i8 && random() % 3 == 0;
  const DType out = is_exact ? DType::i32 : dtype == DType::f64 ? dtype : random() % 2 == 0 ? DType::f32 : DType::bf16;
  const DType right = dtype >= DType::e4m3 && random() % 3 == 0 ? DType::e4m3 : dtype;
  GemmCase test{laid_out(random, dtype, shape(m, k, !grouped)),
                laid_out(random, right, shape(k, n, grouped || random() % 2 == 0)),
                laid_out(random, out, shape(m, n, !grouped), false)};
  test.options.fast_sums = random() % 3 == 0;
  if (!is_exact && random() % 2 == 0) add_epilogue(random, test);
  if (!is_exact && tilemint::size_of(dtype) == 1) add_scales(random, test);
  if (grouped) add_groups(random, test);
  return test;
}

void run_all(std::deque<GemmCase>& cases) {
  std::vector<tilemint::Problem> problems;
  for (GemmCase& test : cases) problems.push_back(test.upload());
  in_parallel(problems.size(), [&](std::size_t i) { problems[i].prepare(stream()); });
  for (std::size_t i = 0; i < cases.size(); ++i) {
    CAPTURE(i, problems[i].line());
    cases[i].launch();
    cases[i].check();
    CHECK(tilemint::Problem::parse(problems[i].line()).at(0).line() == problems[i].line());
  }
}

}  // namespace test
