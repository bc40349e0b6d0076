#include "tests/language/kernels/products.cuh"

#include "language/runner.hpp"

using namespace test;

namespace {

template <class T, class Kernel>
void check_from_transposes(std::mt19937_64& random, const Runner<Kernel>& kernel, double error_of_each = 0) {
  const auto m = pick(random, 1, 280);
  const auto n = pick(random, 1, 120);
  const auto k = pick(random, 0, 100);
  CAPTURE(kernel.name, m, n, k);
  auto a = any_matrix<T>(random, k, m);
  auto b = any_matrix<T>(random, n, k);
  auto c = any_matrix<f32>(random, m, n, false);
  kernel(a, b, c);
  check_elements(c, [&](const Sizes& at) {
    return sum_of(
        k, [&](auto i) { return a(i, at[0]) * b(at[1], i); }, error_of_each);
  });
}

template <class T, class Result, class Kernel>
void check_part_product(std::mt19937_64& random, const Runner<Kernel>& kernel, double error_of_each = 0) {
  const auto first = pick(random, 0, 50);
  const auto last = pick(random, first, 200);
  const auto depth = pick(random, 0, 150);
  CAPTURE(kernel.name, kernel.split, first, last, depth);
  auto a = any_matrix<T>(random, 200, 160);
  a.each([&](const Sizes& at) {
    if (at[0] < first || at[0] >= last || at[1] >= depth) a.set(at, NAN);
  });
  auto b = any_matrix<T>(random, 160, 70);
  auto c = any_matrix<Result>(random, 200, 70, false);
  kernel(a, b, first, last, depth, c);
  check_elements(c, [&](const Sizes& at) {
    if (at[0] < first || at[0] >= last) return Near{NAN};
    return sum_of(
        depth, [&](auto i) { return a(at[0], i) * b(i, at[1]); }, error_of_each);
  });
}

template <class T, class Kernel>
void check_gram(std::mt19937_64& random, const Runner<Kernel>& kernel) {
  auto x = any_matrix<T>(random, 150, 50);
  Array<f32> out({192, 64});
  kernel(x, out);
  check_elements(out, [&](const Sizes& at) {
    const auto y = [&](std::int64_t row, std::int64_t col) { return row < 150 && col < 50 ? 2 * x(row, col) : 0; };
    return sum_of(64, [&](auto i) { return y(at[0] / 64 * 64 + i, at[0] % 64) * y(at[0] / 64 * 64 + i, at[1]); });
  });
}

}  // namespace

TEST_CASE("either operand of a product can be transposed, at any tile size and alignment") {
  WITH_SEEDS(3);
  check_from_transposes<bf16>(random, KERNEL(from_transposes<bf16, 64, 16, 16>));
  check_from_transposes<f16>(random, KERNEL(from_transposes<f16, 192, 80, 32>));
  check_from_transposes<bf16>(random, KERNEL(from_transposes<bf16, 256, 32, 48>));
  check_from_transposes<f16>(random, KERNEL(from_transposes<f16, 128, 64, 64, 2, 2>));
  check_from_transposes<f32>(random, KERNEL(from_transposes<f32, 64, 48, 16>));
  check_from_transposes<f32>(random, KERNEL(from_transposes<f32, 256, 64, 48>));
  check_from_transposes<f32>(random, KERNEL(from_transposes<tf32, 192, 48, 16>), 0x1p-10);
  check_from_transposes<f32>(random, KERNEL(from_transposes<tf32, 256, 32, 48, 1, 2>), 0x1p-10);
}

TEST_CASE("slices of operands hide what lies beyond them, and blocks can share a tile") {
  WITH_SEEDS(8);
  check_part_product<bf16, bf16>(random, KERNEL(part_product<bf16, bf16, row_major>).split_by(seed + 1));
  check_part_product<f32, f32>(random, KERNEL(part_product<tf32, f32, row_major>).split_by(8 - seed), 0x1p-10);
}

TEST_CASE("a small ring combines a large sum, also of f64", "[sanitize]") {
  WITH_SEEDS(8);
  const auto check = [&]<class T, class Sum>(T /*input*/, Sum /*output*/, const auto& kernel) {
    const auto m = pick(random, 1, 300);
    const auto n = pick(random, 1, 150);
    const auto k = pick(random, 1, 200);
    CAPTURE(kernel.name, kernel.split, m, n, k);
    auto a = any_matrix<T>(random, m, k);
    auto b = any_matrix<T>(random, k, n);
    auto c = any_matrix<Sum>(random, m, n, false);
    kernel(a, b, c);
    check_elements(c, [&](const Sizes& at) { return sum_of(k, [&](auto i) { return a(at[0], i) * b(i, at[1]); }); });
  };
  check(bf16{}, f32{}, KERNEL(combined_in_rounds<bf16>).split_by(seed + 1));
  check(f64{}, f64{}, KERNEL(combined_in_rounds<f64>).split_by(8 - seed));
}

TEST_CASE("an Unpadded input gives every line within the tensor, wherever a tile starts") {
  WITH_SEEDS(8);
  const auto first = seed % 2 == 0 ? 32 * seed : pick(random, 1, 63);
  const auto m = pick(random, 1, 200);
  const auto n = pick(random, 1, 150);
  const auto k = pick(random, 1, 100);
  CAPTURE(first, m, n, k);
  auto a = any_matrix<f16>(random, first + m, k);
  auto b = any_matrix<f16>(random, k, n);
  auto c = any_matrix<f32>(random, m, n, false);
  KERNEL(unpadded_product)(a, b, first, c);
  check_elements(c,
                 [&](const Sizes& at) { return sum_of(k, [&](auto i) { return a(first + at[0], i) * b(i, at[1]); }); });
}

TEST_CASE("a constant input that comes in one copy is right for any number of steps, and refuses a part of a panel",
          "[sanitize]") {
  WITH_SEEDS(8);
  const auto m = pick(random, 1, 200);
  const auto n = pick(random, 1, 150);
  const std::int64_t k = 64 * (seed < 3 ? seed : pick(random, 3, 20));
  CAPTURE(m, n, k);
  auto a = any_matrix<bf16>(random, m, k);
  auto b = any_matrix<bf16>(random, k, n);
  auto c = any_matrix<f32>(random, m, n, false);
  KERNEL(constant_product).split_by(seed % 3 + 1)(a, b, c);
  check_elements(c, [&](const Sizes& at) { return sum_of(k, [&](auto i) { return a(at[0], i) * b(i, at[1]); }); });
  if (is_portable()) return;  // it copies any lines
  Array<bf16> left(random, {m, k + 8}), cut(random, {k + 8, n});
  CHECK_THROWS_WITH(KERNEL(constant_product)(left, cut, c), Catch::Contains("InOneCopy"));
}

TEST_CASE("a computed tile can be the left operand, as in attention") {
  WITH_SEEDS(2);
  const auto length = pick(random, 1, 140);
  Array<f16, 4> q(random, {2, 2, 70, 64}, {8960, 64, 128, 1});
  Array<f16, 4> k(random, {2, 2, 150, 64}, {9600, 0, 64, 1});
  Array<f16, 4> v(random, {2, 2, 150, 64});
  v.each([&](const Sizes& at) {
    if (at[2] >= length) v.set(at, NAN);
  });
  Array<f32, 4> out({2, 2, 70, 64});
  KERNEL(attend)(q, k, v, length, out);

  std::vector<double> weights(length);
  double total = 0;
  check_elements(out, [&](const Sizes& at) {
    if (at[3] == 0) total = 0;
    for (std::int64_t key = 0; key < length && at[3] == 0; ++key) {
      weights[key] =
          std::exp(sum_of(64, [&](auto i) { return q(at[0], at[1], at[2], i) * k(at[0], at[1], key, i); }).value / 8);
      total += weights[key];
    }
    return sum_of(
        length, [&](auto key) { return weights[key] / total * v(at[0], at[1], key, at[3]); },
        rounding_of(DType::f16) + 0x1p-16);
  });
}

TEST_CASE("a chain takes a left operand in registers, plain weights, and any number of steps") {
  WITH_SEEDS(3);
  const std::int64_t hidden = std::array{0, 40, 200}.at(seed);
  Array<f16> x(random, {200, 32});
  Array<f16> up(random, {32, hidden});
  auto down = any_matrix<f16>(random, hidden, 32);
  Array<f16> middle({200, hidden});
  middle.each([&](const Sizes& at) {
    middle.set(at, std::max(sum_of(32, [&](auto i) { return x(at[0], i) * up(i, at[1]); }).value, 0.0));
  });
  const auto check = [&](const auto& kernel) {
    Array<f32> y({200, 32});
    kernel(x, up, down, y);
    check_elements(y, [&](const Sizes& at) {
      return sum_of(
          hidden, [&](auto i) { return middle(at[0], i) * down(i, at[1]); }, 2 * rounding_of(DType::f16));
    });
  };
  check(KERNEL(two_layers<64>));
  check(KERNEL(two_layers<192>));
}

TEST_CASE("a chain leaves alone the stages of its rings that hold earlier tiles") {
  WITH_SEEDS(1);
  Array<f16> x({256, 64}), k({128, 64}), v({128, 64});
  for (Array<f16>* whole_numbers : {&x, &k, &v})
    whole_numbers->each([&](const Sizes& at) { whole_numbers->set(at, static_cast<double>(pick(random, -2, 2))); });
  Array<f32> scores({256, 128}), y({256, 64});
  scores.each(
      [&](const Sizes& at) { scores.set(at, sum_of(64, [&](auto i) { return x(at[0], i) * k(at[1], i); }).value); });
  KERNEL(chain_beside_left)(x, k, v, y);
  check_elements(y, [&](const Sizes& at) {
    return Near{sum_of(128, [&](auto i) { return scores(at[0], i) * v(i, at[1]); }).value};
  });
}

TEST_CASE("sums may be combined through different rings") {
  WITH_SEEDS(2);
  Array<f16> a(random, {100, 400}), d(random, {100, 400}), b(random, {400, 40});
  Array<f32> c({100, 40});
  KERNEL(two_combines).split_by(2 + 3 * seed)(a, d, b, c);
  check_elements(c, [&](const Sizes& at) {
    return sum_of(800, [&](auto i) { return (i < 400 ? a : d)(at[0], i % 400) * b(i % 400, at[1]); });
  });
}

TEST_CASE("a shared tile can be loaded, and a computed one shared as either operand") {
  WITH_SEEDS(1);
  check_gram<bf16>(random, KERNEL(gram<bf16>));
  check_gram<f32>(random, KERNEL(gram<f32>));
}

TEST_CASE("an Output of integers gets converted values") {
  WITH_SEEDS(1);
  Array<f16> x(random, {136, 72});
  const auto check = [&]<class Result>(const auto& kernel, Array<Result> out) {
    kernel(x, out);
    check_elements(out, [&](const Sizes& at) { return Near{std::trunc(100 * x.get(at))}; });
  };
  check(KERNEL(in_hundredths<i16, row_major>), Array<i16>({136, 72}));
  check(KERNEL(in_hundredths<i16, column_major>), Array<i16>({136, 72}, {1, 136}));
  check(KERNEL(in_hundredths<i32, row_major>), Array<i32>({136, 72}));
}

TEST_CASE("holding more tiles than a ring has stages is reported as a deadlock", "[deadlock]") {
  WITH_SEEDS(1);
  Array<f16> x(random, {64, 64});
  Array<f32> out({64, 64});
#ifdef TEST_ON_GPU
  tilemint::set_setting("debug", "on");
  CHECK_FAILS(KERNEL(deadlocking)(x, out), "deadlocking", "deadlock", "Ring");
  check_gram<bf16>(random, KERNEL(gram<bf16>));
  tilemint::reset_setting("debug");
#else
  CHECK_FAILS(KERNEL(deadlocking)(x, out), "deadlock", "Ring");
#endif
}

#ifndef TEST_ON_GPU
TEST_CASE("the host lowering notices when the two roles ask for different loads") {
  WITH_SEEDS(1);
  Array<f16> x(random, {128, 64});
  Array<i32, 1> row({1});
  row.fill(0);
  Array<f32> out({64, 64});
  CHECK_FAILS(KERNEL(self_steering)(x, row, out), "different loads");
}
#endif
