// The library's own kernel templates, on the host lowering.
#include "copy.cuh"
#include "gemm/kernel.cuh"
#include "language/runner.hpp"
#include "quantize/kernel.cuh"

using namespace test;
using namespace tilemint::kernels;

bool can_run_tests() { return true; }

namespace {

template <class T>
Array<T, 3> any_batch(std::mt19937_64& random, std::int64_t batch, std::int64_t rows, std::int64_t cols,
                      bool filled = true) {
  const Sizes strides = any_strides(random, rows, cols);
  const bool is_shared = filled && random() % 3 == 0;
  Array<T, 3> array({batch, rows, cols},
                    {is_shared ? 0 : strides[0] * rows + strides[1] * cols, strides[0], strides[1]});
  if (filled) array.randomize(random);
  return array;
}

template <class T, class Out>
struct Product {
  explicit Product(std::mt19937_64& random)
      : batch(pick(random, 1, 2)),
        m(pick(random, 1, 140)),
        n(pick(random, 1, 100)),
        k(pick(random, 0, 100)),
        a(any_batch<T>(random, batch, m, k)),
        b(any_batch<T>(random, batch, k, n)),
        c(any_batch<Out>(random, batch, m, n, false)) {}

  [[nodiscard]] Near at(const Sizes& where, const AnyArray& right, double error_of_each = 0) const {
    return sum_of(
        k, [&](auto i) { return a(where[0], where[1], i) * right(where[0], i, where[2]); }, error_of_each);
  }

  std::int64_t batch, m, n, k;
  Array<T, 3> a, b;
  Array<Out, 3> c;
};

template <class T, class Out, class Kernel>
void check_plain(std::mt19937_64& random, const Runner<Kernel>& kernel, double error_of_each = 0) {
  Product<T, Out> p(random);
  CAPTURE(kernel.name, p.m, p.n, p.k);
  kernel(p.a, p.b, p.c);
  check_elements(p.c, [&](const Sizes& at) { return p.at(at, p.b, error_of_each); });
}

/// Uses the gate, the coordinates, and an extra of every kind.
struct Everything {
  static constexpr bool swapped = false;
  static constexpr int columns_at_once = 32;
  static constexpr Spread spreads[] = {Spread::scalar, Spread::row, Spread::column, Spread::matrix};

  static float apply(float value, float gate, Index batch, Index row, Index col, float scale, float across, float down,
                     float each) {
    return value - gate + static_cast<float>((batch + 2 * row + 3 * col) % 5) * scale + across + down + each;
  }
};

using Floats = Tensor<const f32, 3>;

template <class Launch>
void check_everything(std::mt19937_64& random, bool gated, Launch launch) {
  Product<bf16, f32> p(random);
  auto gate = any_batch<bf16>(random, p.batch, p.k, p.n);
  Array<f32, 3> across(random, {p.batch, p.m, p.n}, {0, 0, 1});
  Array<f32, 3> down(random, {p.batch, p.m, p.n}, {p.m, 1, 0});
  auto each = any_batch<f32>(random, p.batch, p.m, p.n);
  launch(p, gate, 0.5F, across, down, each);
  check_elements(p.c, [&](const Sizes& at) {
    const Near value = p.at(at, p.b);
    const Near other = gated ? p.at(at, gate) : Near{0};
    const double rest =
        static_cast<double>((at[0] + 2 * at[1] + 3 * at[2]) % 5) / 2 + across.get(at) + down.get(at) + each.get(at);
    return Near{value.value - other.value + rest, 2 * (value.slack + other.slack) + 0x1p-18};
  });
}

}  // namespace

TEST_CASE("gemm is right for each type and layout") {
  WITH_SEEDS(4);
  check_plain<bf16, bf16>(random, KERNEL(gemm<bf16, bf16, Tiling{128, 256, 64, 2}, Layout{}>));
  check_plain<f16, f32>(random,
                        KERNEL(gemm<f16, f32, Tiling{64, 16, 128}, Layout{column_major, row_major, column_major}>));
  check_plain<f16, f16>(
      random, KERNEL(gemm<f16, f16, Tiling{64, 48, 32, 1, 2}, Layout{column_major, column_major, row_major, false}>));
  check_plain<f32, bf16>(random, KERNEL(gemm<f32, bf16, Tiling{64, 64, 32}, Layout{row_major, row_major}>));
  check_plain<f32, f32>(random, KERNEL(gemm<tf32, f32, Tiling{128, 64, 32}, Layout{}>), 0x1p-10);
}

TEST_CASE("an epilogue gets its extras and coordinates in the plain, gated and split-K kernels") {
  WITH_SEEDS(3);
  check_everything(random, false, [](auto& p, auto& /*gate*/, auto&&... extras) {
    KERNEL(gemm<bf16, f32, Tiling{64, 80, 32}, Layout{}, Everything, f32, Floats, Floats, Floats>)
    (p.a, p.b, p.c, extras...);
  });
  check_everything(random, true, [](auto& p, auto& gate, auto&&... extras) {
    KERNEL(gated_gemm<bf16, f32, Tiling{64, 64, 64}, Layout{}, Everything, f32, Floats, Floats, Floats>)
    (p.a, p.b, gate, p.c, extras...);
  });
  check_everything(random, false, [&](auto& p, auto& /*gate*/, auto&&... extras) {
    const auto parts = pick(random, 2, 40);
    Array<f32, 3> sums({p.batch * parts, p.m, p.n});
    KERNEL(gemm_split_k<bf16, Tiling{64, 32, 16}, Layout{}>)(p.a, p.b, sums, parts);
    KERNEL(reduce_split_k<f32, f32, 3, 1024, 4, Everything, f32, Floats, Floats, Floats>)(sums, parts, p.c, extras...);
  });
}

TEST_CASE("gemm sums i8 exactly, and takes f64 and fp8") {
  WITH_SEEDS(2);
  Product<i8, i32> bytes(random);
  KERNEL(gemm<i8, i32, Tiling{64, 32, 64}, Layout{}>)(bytes.a, bytes.b, bytes.c);
  check_elements(bytes.c, [&](const Sizes& at) { return bytes.at(at, bytes.b).value; });
  Product<f64, f64> wide(random);
  KERNEL(gemm<f64, f64, Tiling{64, 32, 16}, Layout{}>)(wide.a, wide.b, wide.c);
  check_elements(wide.c, [&](const Sizes& at) {
    return Near{wide.at(at, wide.b).value, wide.at(at, wide.b).slack * 0x1p-28};
  });
  check_plain<e5m2, f32>(random, KERNEL(gemm<e5m2, f32, Tiling{64, 32, 256}, Layout{}>));
}

TEST_CASE("a grouped product of quantized blocks stays within its groups, whatever their offsets") {
  WITH_SEEDS(2);
  constexpr std::int64_t m = 70, n = 130, k = 140;
  Array<f32, 3> weights(random, {3, n, k}), scales({3, 2, 2}), scale_a({3, m, 2}, {0, 2, 1});
  Array<e4m3, 3> a({3, m, k}, {0, k, 1}), narrow({3, n, k});
  a.randomize(random);
  scale_a.randomize(random);
  KERNEL(quantize_blocks<f32, e4m3>)(weights, narrow, scales);
  check_elements(narrow, [&](const Sizes& at) {
    const double exact = weights.get(at) / scales(at[0], at[1] / 128, at[2] / 128);
    return Near{exact, std::abs(exact) * (0x1p-4 + 0x1p-22) + 0x1p-10};
  });
  auto b = narrow;
  auto scale_b = scales;
  for (AnyArray* array : std::initializer_list<AnyArray*>{&b, &scale_b}) {
    std::swap(array->extents[1], array->extents[2]);
    std::swap(array->strides[1], array->strides[2]);
  }
  Array<i32, 1> offsets({4});
  for (std::int64_t i = 0; i < 4; ++i) offsets.set({i}, std::array<double, 4>{2, 67, -9, 1000}[i]);
  Array<f32, 3> c({3, m, n}, {0, n, 1});
  KERNEL(gemm<e4m3, f32, Tiling{64, 96, 128}, Layout{.scaling = Scaling::blocks, .schedule = Schedule::groups}>)
  (a, b, c, scale_a, scale_b, offsets, false);
  check_elements(c, [&](const Sizes& at) {
    const int group = at[1] < 67 ? 0 : 2;
    const auto term = [&](auto i) {
      return a(0, at[1], i) * scale_a(0, at[1], i / 128) * b(group, i, at[2]) * scale_b(group, i / 128, at[2] / 128);
    };
    return at[1] < 2 ? Near{NAN} : sum_of(k, term);
  });
}

TEST_CASE("a grouped product zeroes the rows outside its offsets if asked to, swapped or not") {
  constexpr std::int64_t m = 150, n = 70, k = 8;
  const auto bounds =
      GENERATE(std::array<double, 3>{5, 9, 70}, std::array<double, 3>{3, 80, 20}, std::array<double, 3>{0, 0, 0},
               std::array<double, 3>{-4, 7, 999}, std::array<double, 3>{140, 3, 4});
  CAPTURE(bounds);
  std::mt19937_64 random(1);
  Array<bf16, 3> a(random, {2, m, k}, {0, k, 1}), b(random, {2, k, n}, {n * k, 1, k});
  Array<i32, 1> offsets({3});
  for (std::int64_t i = 0; i < 3; ++i) offsets.set({i}, bounds.at(i));
  Array<f32, 3> c({2, m, n}, {0, n, 1});
  const auto transpose = [](AnyArray& array) {
    std::swap(array.extents[1], array.extents[2]);
    std::swap(array.strides[1], array.strides[2]);
  };
  if (GENERATE(false, true)) {
    for (AnyArray* array : std::initializer_list<AnyArray*>{&a, &b, &c}) transpose(*array);
    KERNEL(
        gemm<bf16, f32, Tiling{64, 16, 16}, Layout{.c = column_major, .schedule = Schedule::groups, .swapped = true}>)
    (b, a, c, offsets, true);
    for (AnyArray* array : std::initializer_list<AnyArray*>{&a, &b, &c}) transpose(*array);
  } else {
    KERNEL(gemm<bf16, f32, Tiling{64, 48, 16}, Layout{.schedule = Schedule::groups}>)(a, b, c, offsets, true);
  }
  check_elements(c, [&](const Sizes& at) {
    const auto row = static_cast<double>(at[1]);
    if (row < bounds[0] || row >= std::ranges::max(bounds)) return Near{0};
    return sum_of(k, [&](auto i) { return a(0, at[1], i) * b(row < bounds[1] ? 0 : 1, i, at[2]); });
  });
}

TEST_CASE("parts of i8 are added beyond 32 bits") {
  Array<i32, 3> parts({40, 1, 2});
  parts.each([&](const Sizes& at) { parts.set(at, at[2] == 0 ? INT32_MAX : INT32_MIN); });
  Array<i64, 3> total({1, 1, 2});
  KERNEL(reduce_split_k<Mixed<i32, i64>, i64, 3, 128, 16>)(parts, 40, total);
  check_elements(total, [](const Sizes& at) { return 40.0 * (at[2] == 0 ? INT32_MAX : INT32_MIN); });
}

TEST_CASE("long sums of i8 are carried beyond 32 bits") {
  constexpr std::int64_t k = 140'000;
  Array<i8, 3> a({1, 1, k}, {0, 0, 0}), b({1, k, 2}, {0, 0, 1});
  a.set({0, 0, 0}, 127);
  b.set({0, 0, 0}, 127);
  b.set({0, 0, 1}, -128);
  Array<i64, 3> c({1, 1, 2});
  KERNEL(gemm<i8, i64, Tiling{64, 16, 256}, Layout{.long_sums = true}>)(a, b, c);
  check_elements(c, [&](const Sizes& at) { return 127.0 * k * (at[2] == 0 ? 127 : -128); });
}

TEST_CASE("copy moves every element between any strides") {
  WITH_SEEDS(6);
  auto from = any_batch<f32>(random, 2, pick(random, 1, 300), pick(random, 1, 40));
  auto straight = any_batch<f32>(random, 2, from.extents[1], from.extents[2], false);
  auto crosswise = straight;
  KERNEL(tilemint::kernels::copy<f32, 3, false>)(from, straight);
  KERNEL(tilemint::kernels::copy<f32, 3, true>)(from, crosswise);
  check_elements(straight, [&](const Sizes& at) { return from.get(at); });
  check_elements(crosswise, [&](const Sizes& at) { return from.get(at); });
}
