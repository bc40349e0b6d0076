#include "search/bounds.cuh"
#include "search/find_if.cuh"
#include "simt/data.hpp"

using namespace test;

namespace {

constexpr int no_fence_keys = 63;

template <class T, class I, int depth>
Matrix<I> run_bounds(Random& random, Matrix<T>& sorted, Matrix<T>& values, Matrix<I> out, bool upper, int shift) {
  auto fence_keys = garbage<KeyOf<T>>(sorted.cols >> shift);
  if (!fence_keys.empty()) {
    simt::launch(random, {ceil_div(std::ssize(fence_keys), 256), 256},
                 [&] { gather_fence_keys<T>(sorted.view(), fence_keys.data(), shift); });
  }
  const auto span = static_cast<Index>(std::bit_ceil<u64>(sorted.cols));
  simt::launch(random, {2, depth > 0 ? 512 : 128}, [&] {
    find_bounds<T, I, depth, 4>(sorted.view(), values.view(), out.view(), upper, span, fence_keys.data(), shift);
  });
  return out;
}

template <class T, class I, int depth>
void check_bounds(Random& random, Index count, int shift = no_fence_keys) {
  CAPTURE(sizeof(T), depth, count, shift);
  // Without the greatest values, some searches end beyond the last element.
  const bool is_small = random() % 3 == 0;
  std::vector<Exact> elements(count);
  for (Exact& x : elements) x = is_small ? pick(random, 0, 100) : convert_to<Exact>(any_value<T>(random));
  std::sort(elements.begin(), elements.end(), comes_before);
  Matrix<T> sorted(1, count, any_strides(random));
  sorted.fill([&](Index i) { return convert_to<T>(elements[i]); });
  Matrix<T> values(3, pick(random, 1, 500), any_strides(random));
  values.fill([&](Index /*col*/) {
    return count > 0 && random() % 2 == 0 ? sorted[pick(random, 0, count - 1)] : any_value<T>(random);
  });

  const Matrix<I> blank(values.rows, values.cols, any_strides(random));
  auto lower = blank;
  auto upper = blank;
  for (Index row = 0; row < values.rows; ++row) {
    for (Index col = 0; col < values.cols; ++col) {
      const auto range =
          std::equal_range(elements.begin(), elements.end(), convert_to<Exact>(values(row, col)), comes_before);
      lower(row, col) = static_cast<I>(range.first - elements.begin());
      upper(row, col) = static_cast<I>(range.second - elements.begin());
    }
  }
  check_equal(run_bounds<T, I, depth>(random, sorted, values, blank, false, shift), lower);
  check_equal(run_bounds<T, I, depth>(random, sorted, values, blank, true, shift), upper);
}

/// Each row of the values has its own row of `sorted`.
template <class T>
void check_batch(Random& random, Index count) {
  Matrix<T> sorted(5, count, any_strides(random));
  Matrix<T> values(5, pick(random, 1, 90), any_strides(random));
  values.fill([&](Index /*col*/) { return any_value<T>(random); });
  const Matrix<i32> blank(values.rows, values.cols, any_strides(random));
  auto upper = blank;
  for (Index row = 0; row < sorted.rows; ++row) {
    std::vector<Exact> elements(count);
    for (Exact& x : elements) x = convert_to<Exact>(any_value<T>(random));
    std::ranges::sort(elements, comes_before);
    for (Index col = 0; col < count; ++col) sorted(row, col) = convert_to<T>(elements[col]);
    for (Index col = 0; col < values.cols; ++col) {
      const auto end = std::ranges::upper_bound(elements, convert_to<Exact>(values(row, col)), comes_before);
      upper(row, col) = static_cast<i32>(end - elements.begin());
    }
  }
  check_equal(run_bounds<T, i32, 0>(random, sorted, values, blank, true, no_fence_keys), upper);
}

struct AboveFrom {
  static bool apply(auto x, Index index, f32 limit, Index from) { return x > limit && index >= from; }
};

/// The elements above the limit are one before `first`, which the index rules out, and some from `first` on.
template <class T, bool aligned>
void check_find_if(Random& random, Index count, Index first) {
  Matrix<T> x(1, count, aligned ? Strides::aligned : any_strides(random));
  const Index rarity = random() % 2 == 0 ? 3 : count;
  x.fill([&](Index i) {
    const bool is_above = i == first - 1 || i == first || (i > first && pick(random, 0, rarity) == 0);
    return convert_to<T>(is_above ? 2.0F : i % 5 == 0 ? NAN : 1.0F);
  });
  const Index blocks = pick(random, 1, 3);
  CAPTURE(aligned, count, first, blocks);
  Index found = -1;
  simt::launch(random, {1, 1}, [&] { set_value(&found, count); });
  simt::launch(random, {blocks, 256}, [&] { find_if<AboveFrom, T, aligned>(x.first_row(), &found, 1.0F, first); });
  CHECK(found == std::min(first, count));
}

}  // namespace

TEST_CASE("lower and upper bounds follow the order of sorts, in every type") {
  const Index count = GENERATE(0, 1, 2, 3, 255, 256, 257, 1000);
  Random random(count);
  check_bounds<bf16, i32, 0>(random, count);
  check_bounds<f16, i32, 0>(random, count);
  check_bounds<f32, i64, 0>(random, count);
  check_bounds<f64, i64, 0>(random, count);
  check_bounds<i32, i32, 0>(random, count);
  check_bounds<u32, i32, 0>(random, count);
  check_bounds<i64, i64, 0>(random, count);
  check_bounds<u64, i64, 0>(random, count);
}

TEST_CASE("bounds are the same through pivots in shared memory, and through fence keys") {
  const Index count = GENERATE(4096, 4097, 8191, 20001);
  Random random(count);
  check_bounds<f32, i64, 12>(random, count);
  check_bounds<f32, i64, 12>(random, count, 1);
  check_bounds<i64, i64, 4>(random, count, 5);
}

TEST_CASE("elements that are out of order give some bound within their length") {
  SEEDED(3);
  Matrix<f32> unsorted(1, pick(random, 4097, 6000)), values(1, 1000);
  for (auto* matrix : {&unsorted, &values}) matrix->fill([&](Index /*col*/) { return any_value<f32>(random); });
  const auto out = run_bounds<f32, i64, 12>(random, unsorted, values, Matrix<i64>(1, 1000), seed == 0, 1);
  CHECK(std::ranges::min(out.memory) >= 0);
  CHECK(std::ranges::max(out.memory) <= unsorted.cols);
}

TEST_CASE("find_if gives the first match or the length, in whole tiles and after them") {
  const Index count = GENERATE(1, 700, 8192, 5 * 8192 + 777);
  const Index first = GENERATE(0, 3, 4095, 4096, 8191, 8192, 30001, 5 * 8192, 5 * 8192 + 776, 1 << 20);
  Random random(count + first);
  check_find_if<f32, true>(random, count, first);
  check_find_if<bf16, false>(random, count, first);
}

TEST_CASE("a batch is searched row by row, in narrow integers too") {
  const Index count = GENERATE(0, 1, 7, 100);
  Random random(count);
  check_batch<f32>(random, count);
  check_batch<i8>(random, count);
  check_batch<u16>(random, count);
}
