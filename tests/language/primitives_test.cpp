#include "tests/language/kernels/primitives.cuh"

#include <algorithm>
#include <numeric>
#include <set>

#include "language/runner.hpp"

using namespace test;

namespace {

/// Small whole numbers, so that sums are exact in every type, and many are equal.
template <class T>
Array<T> whole_numbers(std::mt19937_64& random, std::int64_t rows, std::int64_t cols, int low, int high) {
  auto array = any_matrix<T>(random, rows, cols, false);
  array.each([&](const Sizes& at) { array.set(at, static_cast<double>(pick(random, low, high))); });
  return array;
}

template <class T, int rank = 2>
Array<T, rank> filled(Sizes extents, double value) {
  Array<T, rank> array(std::move(extents));
  array.fill(value);
  return array;
}

template <class T, class Kernel>
void check_reshapes(const Runner<Kernel>& kernel) {
  constexpr std::int64_t rows = Kernel::shape.rows;
  constexpr std::int64_t cols = Kernel::shape.cols;
  constexpr double untouched = 127;
  CAPTURE(kernel.name);
  std::mt19937_64 random(rows + cols);
  auto x = whole_numbers<T>(random, rows, cols, -60, 60);
  auto out = filled<T, 3>({11, std::max(2 * rows, cols), std::max(rows, 2 * cols)}, untouched);
  kernel(x, out);
  check_elements(out, [&](const Sizes& at) {
    const auto r = at[1];
    const auto c = at[2];
    const auto within = [&](std::int64_t height, std::int64_t width) { return r < height && c < width; };
    const auto moved = c == 3 || c == 4 ? c - 3 : c;
    switch (at[0]) {
      case 0: return within(cols, rows) ? x(c, r) : untouched;
      case 1: return within(rows, cols - 2) ? x(r, c + 1) : untouched;
      case 2: return within(rows, cols + 1) ? x(r, std::min(c, cols - 1)) : untouched;
      case 3: return within(2 * rows, cols) ? x(r % rows, c) : untouched;
      case 4: return within(rows, cols) ? x(r, c ^ 1) : untouched;
      case 5: return within(rows, cols / 2) ? x(r, 2 * c + 1) - x(r, c) : untouched;
      case 6: return !within(rows, cols) ? untouched : r < 3 ? x(rows - 3 + r, c) : x(r, moved);
      case 7: return within(rows, cols) ? x(r, c) - x(r, 0) : untouched;
      case 8: return within(rows, 2 * cols) ? x(r, c / 2) : untouched;
      case 9: return within(rows, cols / 2) ? x(r, 2 * c) - x(r, c) : untouched;
      default: return within(rows, 2) ? x(r, c ^ 1) : untouched;
    }
  });
}

template <class T, class Kernel>
void check_orders(const Runner<Kernel>& kernel, std::int64_t cols = Kernel::shape.cols) {
  constexpr std::int64_t rows = Kernel::shape.rows;
  CAPTURE(kernel.name);
  std::mt19937_64 random(rows + cols);
  auto x = whole_numbers<T>(random, rows, cols, meta::is_same_v<T, u32> ? 0 : -40, 40);
  x.each([&](const Sizes& at) {
    constexpr std::array specials{double{NAN}, -double{NAN}, HUGE_VAL, -HUGE_VAL, -0.0};
    if (!meta::is_integer<T> && (random() % 16 == 0 || at[0] == 1))
      x.set(at, specials.at(at[0] == 1 ? 0 : random() % 5));
  });
  Array<T> sorted({rows, cols});
  Array<i32, 3> places({7, rows, cols});
  kernel(x, sorted, places);

  const auto order = [](std::int64_t count, auto value_at, double sign, bool nan_is_first) {
    std::vector<int> indices(count);
    std::iota(indices.begin(), indices.end(), 0);
    std::ranges::stable_sort(indices, {}, [&](int i) {
      return std::pair(std::isnan(value_at(i)) != nan_is_first, std::isnan(value_at(i)) ? 0 : sign * value_at(i));
    });
    return indices;
  };
  std::vector<int> wanted;
  check_elements(places, [&](const Sizes& at) -> double {
    const auto plane = at[0];
    if (plane >= 5)
      return at[1] > 0 ? -1
                       : order(
                             rows, [&](int i) { return x(i, at[2]); }, plane == 5 ? -1 : 1, false)[0];
    if (at[2] == 0)
      wanted = order(
          cols, [&](int i) { return x(at[1], i); }, plane % 4 == 0 ? 1 : -1, plane == 1 || plane == 2);
    return at[2] < (plane < 2 ? cols : plane == 2 ? 3 : 1) ? wanted[at[2]] : -1;
  });
  check_elements(sorted, [&](const Sizes& at) { return x(at[0], places(0, at[0], at[1])); });
}

struct Drawn {
  Array<u32, 3> bits{{2, 70, 150}};
  Array<f32, 3> uniform{bits.extents};
  Array<f32, 3> normal{bits.extents};

  template <class Kernel>
  Drawn(const Runner<Kernel>& kernel, std::uint64_t seed, int first_col) {
    Array<u32, 3> by_coordinates(bits.extents);
    kernel(seed, first_col, bits, by_coordinates, uniform, normal);
    check_elements(by_coordinates, [&](const Sizes& at) { return bits.get(at); });
  }
};

template <class T, class Kernel>
void check_scatters(std::mt19937_64& random, const Runner<Kernel>& kernel) {
  const auto rows = pick(random, 1, 90);
  const auto cols = pick(random, 1, 12) * 8 + (random() % 2 == 0 ? 0 : 3);
  CAPTURE(kernel.name, rows, cols);
  auto x = whole_numbers<T>(random, rows, cols, -2, 2);
  auto keys = whole_numbers<i32>(random, rows, cols, -1, 200);
  auto bins = filled<T>({3, 200}, 0);
  auto by_rows = filled<T>({3, cols}, 0);
  auto twice = filled<T>({rows, cols}, 1);
  auto mirrored = any_matrix<T>(random, rows, cols, false);
  kernel(x, keys, bins, by_rows, twice, mirrored);
  std::vector<std::array<double, 3>> wanted(200);
  x.each([&](const Sizes& at) {
    if (keys.get(at) < 0 || keys.get(at) >= 200) return;
    auto& bin = wanted[static_cast<std::size_t>(keys.get(at))];
    bin = {bin[0] + x.get(at), std::min(bin[1], x.get(at)), std::max(bin[2], x.get(at))};
  });
  check_elements(bins, [&](const Sizes& at) { return wanted[at[1]].at(at[0]); });
  check_elements(by_rows, [&](const Sizes& at) {
    return sum_of(rows, [&](auto row) { return row % 5 - 1 == at[0] ? x(row, at[1]) : 0; }).value;
  });
  check_elements(twice, [&](const Sizes& at) { return 1 + 2 * x.get(at); });
  check_elements(mirrored, [&](const Sizes& at) { return x(at[0], cols - 1 - at[1]); });
}

template <class T, class Kernel>
void check_tickets(const Runner<Kernel>& kernel) {
  constexpr Shape tile = Kernel::shape;
  CAPTURE(kernel.name);
  std::mt19937_64 random(1);
  auto keys = whole_numbers<i32>(random, 2 * tile.rows, tile.cols + 5, 0, 7);
  auto counters = filled<T, 1>({10}, 0);
  auto words = filled<T, 3>({4, keys.extents[0], keys.extents[1]}, -1);
  Array<T, 3> old({6, keys.extents[0], keys.extents[1]});
  kernel(keys, counters, words, old);

  std::array<std::set<double>, 10> taken;
  keys.each([&](const Sizes& at) {
    taken.at(static_cast<std::size_t>(keys.get(at))).insert(old(0, at[0], at[1]));
    taken[8].insert(old(1, at[0], at[1]));
    taken[9].insert(old(2, at[0], at[1]));
  });
  for (int bin = 0; bin < 10; ++bin) {
    CHECK(static_cast<double>(taken.at(bin).size()) == counters(bin));
    CHECK(*taken.at(bin).rbegin() == counters(bin) - 1);
  }
  CHECK(sum_of(8, [&](auto bin) { return counters(bin); }).value == static_cast<double>(keys.size()));
  CHECK(counters(8) == 4 * tile.rows);
  CHECK(counters(9) == 4);
  check_elements(old, [&](const Sizes& at) {
    const auto left = at[2] / tile.cols * tile.cols;
    return std::array{old.get(at), old(1, at[1], left), old(2, at[1] / tile.rows * tile.rows, left), -1.0}.at(
        std::min<std::size_t>(at[0], 3));
  });
  check_elements(words, [&](const Sizes& at) {
    const auto key = static_cast<int>(keys(at[1], at[2]));
    return 1.0 *
           std::array{key, key == 2 ? 50 : -1, std::max(key - 4, -1), meta::is_integer<T> ? (key | 16) ^ 1 : -1}.at(
               at[0]);
  });
}

template <class T, class Kernel>
void check_more_math(const Runner<Kernel>& kernel) {
  std::mt19937_64 random(2);
  Array<T, 1> given(random, {200});
  for (int i = 0; const double special : {double{NAN}, HUGE_VAL, -HUGE_VAL, 2.5, -0.5}) given.set({i++}, special);
  Array<T> out({23, 200});
  kernel(given, out);
  check_elements(out, [&](const Sizes& at) {
    const double x = given(at[1]);
    const auto number = [](bool holds) { return holds ? 1.0 : 0.0; };
    const double value = std::array{
        std::fmin(std::fmax(x, -1), 0.5),
        number(std::isnan(x)),
        number(std::isinf(x)),
        number(std::isfinite(x)),
        std::round(x),
        std::trunc(x),
        std::expm1(x),
        std::log1p(x),
        std::log10(x),
        std::cbrt(x),
        std::tan(x),
        std::asin(x),
        std::acos(x),
        std::atan(x),
        std::sinh(x),
        std::cosh(x),
        std::erfc(x),
        std::atan2(x, 2),
        std::fmod(x, 0.75),
        std::copysign(3, x),
        std::hypot(x, 2),
        std::fma(x, x, 1),
        -double{static_cast<float>(
            x)}}.at(at[0]);
    return Near{value, std::isfinite(value) ? 8 * rounding_of(out.dtype) * std::abs(value) : 0};
  });
}

/// `values` are those of the 16 codes.
template <class Kernel>
void check_nibbles(const Runner<Kernel>& kernel, const std::array<double, 16>& values, double unit) {
  CAPTURE(kernel.name);
  std::mt19937_64 random(3);
  Array<f32> x({70, 150});
  x.each([&](const Sizes& at) { x.set(at, unit * static_cast<double>(pick(random, -30, 30))); });
  Array<u8> bytes({70, 75});
  Array<f32> back(x.extents);
  kernel(x, bytes, back);
  const auto code_at = [&](std::int64_t row, std::int64_t col) {
    std::array<int, 16> codes{};
    std::iota(codes.begin(), codes.end(), 0);
    return std::ranges::min(codes, {}, [&](int code) {
      return std::tuple(std::abs(values.at(code) - x(row, col)), code % 2,
                        std::signbit(values.at(code)) != (x(row, col) < 0));
    });
  };
  check_elements(bytes,
                 [&](const Sizes& at) { return code_at(at[0], 2 * at[1]) + 16.0 * code_at(at[0], 2 * at[1] + 1); });
  check_elements(back, [&](const Sizes& at) { return 2 * (values.at(code_at(at[0], at[1])) - 1); });
}

template <class Kernel>
void check_draws(const Runner<Kernel>& kernel, int count) {
  CAPTURE(kernel.name, count);
  auto first = filled<u32, 1>({1}, 0);
  auto second = filled<u32, 1>({1}, 0);
  auto seen = filled<i32>({count + 3, 64}, 0);
  kernel(count, first, second, seen);
  check_elements(seen, [&](const Sizes& at) { return 64.0 * (at[0] < count / 2 ? 101 : at[0] < count ? 1 : 0); });
  CHECK(first(0) == 0);
  CHECK(second(0) == 0);
}

}  // namespace

TEST_CASE("register tiles are sliced, joined, transposed and interleaved in every layout", "[sanitize]") {
  check_reshapes<bf16>(KERNEL(reshapes<bf16, 64, 64>));
  check_reshapes<i8>(KERNEL(reshapes<i8, 5, 22>));
  check_reshapes<f64>(KERNEL(reshapes<f64, 40, 128>));
  check_reshapes<f16>(KERNEL(reshapes<f16, 128, 32, 8>));
  check_reshapes<f32>(KERNEL(reshapes<f32, 64, 64, 8>));
}

TEST_CASE("sorts are stable, and argmax finds the first of the greatest, with NaN and infinities about") {
  check_orders<f32>(KERNEL(orders<f32, 2, 512>));
  check_orders<bf16>(KERNEL(orders<bf16, 9, 37>));
  check_orders<i64>(KERNEL(orders<i64, 3, 16, 0, 20>), 20);
  check_orders<f32>(KERNEL(orders<f32, 64, 32, 4>));
  check_orders<f16>(KERNEL(orders<f16, 64, 48, 12, 13>), 13);
  check_orders<u32>(KERNEL(orders<u32, 5, 7>));
}

TEST_CASE("random numbers are Philox's, whatever the tiling") {
  const Drawn drawn(KERNEL(randoms<8, 64>), 0, 0);
  // Random123's known answer for a key and a counter of zeros.
  for (int i = 0; const double word : {0x6627e8d5U, 0xe169c58dU, 0xbc57ac4cU, 0x9b00dbd8U})
    CHECK(drawn.bits(0, 0, i++) == word);

  const auto check_same = [&](const Drawn& other, int shift) {
    const auto is_shared = [&](const Sizes& at) { return at[2] + shift < 150; };
    check_elements(other.bits, [&](const Sizes& at) {
      return is_shared(at) ? drawn.bits(at[0], at[1], at[2] + shift) : other.bits.get(at);
    });
    check_elements(other.uniform, [&](const Sizes& at) { return std::floor(other.bits.get(at) / 256) * 0x1p-24; });
    check_elements(other.normal, [&](const Sizes& at) {
      return is_shared(at) ? drawn.normal(at[0], at[1], at[2] + shift) : other.normal.get(at);
    });
  };
  check_same(Drawn(KERNEL(randoms<8, 64>), 0, 3), 3);
  check_same(Drawn(KERNEL(randoms<1, 35>), 0, 0), 0);
  check_same(Drawn(KERNEL(randoms<64, 16, 4>), 0, 6), 6);

  const Drawn reseeded(KERNEL(randoms<8, 64>), std::uint64_t{1} << 40, 0);
  std::set<double> distinct;
  std::array<double, 3> moments{};
  drawn.bits.each([&](const Sizes& at) {
    distinct.insert({drawn.bits.get(at), reseeded.bits.get(at)});
    const double z = drawn.normal.get(at);
    moments = {moments[0] + z, moments[1] + z * z, moments[2] + z * z * z * z};
  });
  const auto count = static_cast<double>(drawn.bits.size());
  CHECK(static_cast<double>(distinct.size()) >= 2 * count - 3);
  CHECK(std::abs(moments[0] / count) < 4 / std::sqrt(count));
  CHECK(std::abs(moments[1] / count - 1) < 4 * std::sqrt(2 / count));
  CHECK(std::abs(moments[2] / count - 3) < 4 * std::sqrt(96 / count));
}

TEST_CASE("atomics and scatters reach each element once, by windows, rows and elements", "[sanitize]") {
  WITH_SEEDS(4);
  check_scatters<f32>(random, KERNEL(scatters<f32, 8, 32>));
  check_scatters<bf16>(random, KERNEL(scatters<bf16, 4, 64>));
  check_scatters<f16>(random, KERNEL(scatters<f16, 64, 16, 4>));
  check_scatters<f32>(random, KERNEL(scatters<f32, 64, 32, 8>));
  check_scatters<i64>(random, KERNEL(scatters<i64, 3, 10>));
  check_scatters<f64>(random, KERNEL(scatters<f64, 1, 64>));
}

TEST_CASE("atomics give the value from before, to every thread that holds it") {
  check_tickets<i32>(KERNEL(tickets<i32, 4, 256>));
  check_tickets<i64>(KERNEL(tickets<i64, 64, 32, 8>));
  check_tickets<f32>(KERNEL(tickets<f32, 64, 16, 4>));
  check_tickets<f16>(KERNEL(tickets<f16, 8, 32>));
}

TEST_CASE("the further math functions are those of the C library") {
  check_more_math<f32>(KERNEL(more_math<f32>));
  check_more_math<f64>(KERNEL(more_math<f64>));
}

TEST_CASE("4-bit numbers narrow with saturation, and pack with the first in the low bits") {
  check_nibbles(KERNEL(nibbles<u4, 4, 64>), {0, 1, 2, 3, 4, 5, 6, 7, 8, 9, 10, 11, 12, 13, 14, 15}, 1);
  check_nibbles(KERNEL(nibbles<i4, 64, 32, 4>), {0, 1, 2, 3, 4, 5, 6, 7, -8, -7, -6, -5, -4, -3, -2, -1}, 1);
  check_nibbles(KERNEL(nibbles<e2m1, 1, 256>), {0, 0.5, 1, 1.5, 2, 3, 4, 6, -0.0, -0.5, -1, -1.5, -2, -3, -4, -6},
                0.25);
}

TEST_CASE("a number of any size saturates in 4 bits") {
  CHECK(cast<u4>(0x80000000U) == 15);
  CHECK(cast<i4>(i64{1} << 32) == 7);
  CHECK(cast<i4>(-1e10F) == -8);
  CHECK(cast<u4>(NAN) == 0);
}

TEST_CASE("an aligned row may end within a thread's run", "[sanitize]") {
  std::mt19937_64 random(0);
  auto gain = filled<u8, 1>({1}, 2);
  Array<f32> x(random, {6, 20}, {24, 1});
  Array<f32> y(x.extents, x.strides);
  KERNEL(wide_runs)(gain, x, y);
  check_elements(
      y, [&](const Sizes& at) { return sum_of(21, [&](auto i) { return i < 20 ? x(at[0], i) : 2 * x.get(at); }); });
}

TEST_CASE("dynamic items are each taken once, and leave their counters at zero") {
  const int count = GENERATE(0, 1, 5, on_gpu ? 1001 : 20);
  check_draws(KERNEL(draws<>), count);
  check_draws(KERNEL(draws<4>), count);
  check_draws(KERNEL(draws<8>), count);
}

TEST_CASE("an assertion that holds does nothing") {
  auto x = filled<bf16>({64, 16}, 1);
  CHECK_NOTHROW(KERNEL(complains<8>)(x, false));
#ifndef TEST_ON_GPU  // where it would end the context
  x.set({63, 15}, -1);
  CHECK_THROWS_WITH(KERNEL(complains<>)(x, false),
                    Catch::Contains("primitives.cuh:") && Catch::Contains("x is negative"));
#endif
}

TEST_CASE("a range has its greatest term, its sum, and the place where that passes a target") {
  const std::int64_t count = GENERATE(0, 1, 32, 33, 200);
  std::mt19937_64 random(count);
  Array<i32, 1> x({count});
  x.each([&](const Sizes& at) { x.set(at, static_cast<double>(pick(random, 3, 90))); });
  const auto sum_before = [&](std::int64_t end) {
    double sum = 0;
    for (std::int64_t i = 0; i < end; ++i) sum += x(i);
    return sum;
  };
  for (const double target : {0.0, sum_before(count / 2), sum_before(count)}) {
    std::array<double, 5> wanted{-1000, sum_before(count)};
    for (std::int64_t i = 0; i < count; ++i) wanted[0] = std::max(wanted[0], -x(i));
    std::int64_t found = 0;
    while (found < count && sum_before(found + 1) <= target) ++found;
    wanted = {wanted[0], wanted[1], static_cast<double>(found), sum_before(found), found < count ? x(found) : 0};
    const auto check = [&](const auto& kernel) {
      auto out = filled<i32>({1, 5}, -7);
      kernel(x, static_cast<u32>(target), out);
      check_elements(out, [&](const Sizes& at) { return wanted.at(at[1]); });
    };
    check(KERNEL(scans<>));
    check(KERNEL(scans<8>));
  }
}

TEST_CASE("a WorkQueue gives every value in order, and then the result") {
  std::mt19937_64 random(0);
  Array<i32, 1> counts({700});
  for (int i = 0; i < 700; ++i) counts.set({i}, static_cast<double>(pick(random, 0, 9)));
  const auto check = [&](auto kernel) {
    auto out = filled<i32>({700, 10}, -1);
    kernel(counts, out);
    check_elements(out, [&](const Sizes& at) {
      const auto col = static_cast<double>(at[1]);
      return col < counts(at[0]) ? 2 * col : col == counts(at[0]) ? col : -1;
    });
  };
  check(KERNEL(queued<>));
  check(KERNEL(queued<8>));
}

TEST_CASE("parts_of_items visits each part of each item once") {
  for (const std::int64_t count : {1, 7, 3000}) {
    for (const u32 usual : {1, 3, 6}) {
      auto visits = filled<i32>({count, 6}, 0);
      KERNEL(visits_parts)(usual, visits);
      check_elements(visits, [](const Sizes& /*at*/) { return 1.0; });
    }
  }
}

TEST_CASE("the greatest and the least of negated integers keep their signs") {
  std::mt19937_64 random(0);
  auto x = whole_numbers<i32>(random, 8, 128, 1, 100000);
  auto out = filled<i32>({8, 2}, 0);
  KERNEL(negated_extremes)(x, out);
  check_elements(out, [&](const Sizes& at) {
    double extreme = -x(at[0], 0);
    for (int col = 1; col < 128; ++col)
      extreme = at[1] == 0 ? std::max(extreme, -x(at[0], col)) : std::min(extreme, -x(at[0], col));
    return extreme;
  });
}
