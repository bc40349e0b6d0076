#include <numeric>

#include "simt/data.hpp"
#include "top_k/block_select.cuh"
#include "top_k/grid_select.cuh"

using namespace test;

namespace {

enum class Pattern { any, distinct, ties, constant, ascending, descending };
constexpr int patterns = 6;

std::vector<Index> best_indices(const std::vector<Exact>& row, Index k, bool largest, bool sorted) {
  std::vector<Index> order(row.size());
  std::iota(order.begin(), order.end(), 0);
  std::stable_sort(order.begin(), order.end(), [&](Index i, Index j) {
    return largest ? comes_before(row[j], row[i]) : comes_before(row[i], row[j]);
  });
  order.resize(k);
  if (!sorted) std::sort(order.begin(), order.end());
  return order;
}

template <class T, class I, bool huge = false>
struct TopK {
  using Row = KeyedRow<T, I, huge>;
  using Composite = typename Row::Composite;

  TopK(Random& random, int pattern, Index rows, Index cols, Index k, bool aligned = false)
      : random(random),
        largest(random() % 2 == 0),
        x(rows, cols, aligned ? Strides::aligned : any_strides(random)),
        values(rows, k, any_strides(random)),
        indices(rows, k, any_strides(random)) {
    x.fill([&](Index col) {
      switch (static_cast<Pattern>(pattern % patterns)) {
        case Pattern::any: return any_value<T>(random);
        case Pattern::distinct: return convert_to<T>(pick(random, -30000, 30000));
        case Pattern::ties: return convert_to<T>(pick(random, 0, 2));
        case Pattern::constant: return convert_to<T>(7);
        case Pattern::ascending: return convert_to<T>(col);
        default: return convert_to<T>(cols - col);
      }
    });
  }

  template <int threads>
  void select_in_blocks(Index blocks) {
    simt::launch(random, {blocks, threads}, [&] {
      block_select<Row, threads>(x.view(), largest, values.view(), indices.view(), filters.data(), candidates.data(),
                                 capacity);
    });
    check(true);
  }

  template <int threads, int items, bool sorts>
  void select_held() {
    simt::launch(random, {x.rows, threads},
                 [&] { held_select<Row, threads, items, sorts>(x.view(), largest, values.view(), indices.view()); });
    for (Index row = 0; !sorts && row < x.rows; ++row) {
      std::vector<std::pair<I, T>> results;
      for (Index i = 0; i < values.cols; ++i) results.emplace_back(indices(row, i), values(row, i));
      std::ranges::sort(results, {}, &std::pair<I, T>::first);
      for (Index i = 0; i < values.cols; ++i) std::tie(indices(row, i), values(row, i)) = results[i];
    }
    check(sorts);
  }

  template <bool aligned, bool presampled>
  void filter(u32 spacing, u32 rank, Index room) {
    capacity = room;
    filters = garbage<RowFilter<Composite>>(x.rows);
    candidates = garbage<Composite>(x.rows * capacity);
    if constexpr (presampled) {
      simt::launch(random, {x.rows * 128, 256},
                   [&] { presample<Row>(x.view(), largest, spacing, candidates.data(), capacity); });
    }
    simt::launch(random, {x.rows, presampled ? 1024 : 256}, [&] {
      choose_threshold<Row, presampled>(x.view(), largest, spacing, rank, filters.data(), candidates.data(), capacity);
    });
    const Index tiles = ceil_div(x.cols, 4096);
    simt::launch(random, {x.rows * tiles, 256}, [&] {
      filter_candidates<Row, aligned>(x.view(), largest, tiles, filters.data(), candidates.data(), capacity);
    });
  }

  /// A filter that let the wrong number through would go unseen, since block_select then reads the whole row.
  void check_filtered(Index fewest, Index most) {
    for (Index row = 0; row < x.rows; ++row) {
      const Row keyed(x.view(), row, largest);
      Index reaching = 0;
      for (Index col = 0; col < x.cols; ++col) reaching += keyed(col) >= filters[row].threshold ? 1 : 0;
      CHECK(filters[row].count == reaching);
      CHECK(reaching >= fewest);
      CHECK(reaching <= most);
    }
  }

  void select_in_grid(u32 parts) {
    constexpr int passes = sizeof(T);
    const simt::Grid grid{x.rows * parts, 256};
    std::vector<u64> counters(x.rows * (256 * passes + 2 * parts));
    for (int pass = 0; pass <= passes; ++pass)
      simt::launch(random, grid,
                   [&] { radix_histogram<Row>(x.view(), largest, counters.data(), parts, values.cols, pass); });
    simt::launch(random, grid, [&] {
      gather_selected<Row>(x.view(), largest, values.view(), indices.view(), counters.data(), parts);
    });
    check(false);
  }

  void check(bool sorted) {
    CAPTURE(sizeof(T), x.cols, values.cols, largest, sorted);
    auto want_values = values;
    auto want_indices = indices;
    want_values.memory = garbage<T>(std::ssize(values.memory));
    want_indices.memory = garbage<I>(std::ssize(indices.memory));
    for (Index row = 0; row < x.rows; ++row) {
      std::vector<Exact> elements(x.cols);
      for (Index col = 0; col < x.cols; ++col) elements[col] = convert_to<Exact>(x(row, col));
      const std::vector<Index> best = best_indices(elements, values.cols, largest, sorted);
      for (Index i = 0; i < values.cols; ++i) {
        want_values(row, i) = x(row, best[i]);
        want_indices(row, i) = static_cast<I>(best[i]);
      }
    }
    check_equal(indices, want_indices);
    CHECK(same_bits(values.memory, want_values.memory));
  }

  Random& random;
  bool largest;
  Matrix<T> x, values;
  Matrix<I> indices;
  std::vector<RowFilter<Composite>> filters;
  std::vector<Composite> candidates;
  Index capacity = 0;
};

}  // namespace

TEST_CASE("a warp selects the top k of a short row, for k from 1 to all") {
  const Index cols = GENERATE(1, 2, 31, 33, 128, 500);
  SEEDED(patterns);
  const Index most = std::min<Index>(cols, 128);
  TopK<bf16, i32>(random, seed, 3, cols, pick(random, 1, most)).select_in_blocks<32>(2);
  TopK<i64, i64>(random, seed, 2, cols, seed % 2 == 0 ? 1 : most).select_in_blocks<32>(2);
}

TEST_CASE("a block selects by radix, up to as many as it has room for") {
  SEEDED(patterns);
  TopK<f32, i64>(random, seed, 3, pick(random, 1024, 3000), seed == 0 ? 1024 : pick(random, 1, 300))
      .select_in_blocks<256>(2);
  TopK<f16, i64, true>(random, seed, 1, pick(random, 600, 3000), pick(random, 1, 600)).select_in_blocks<256>(1);
  TopK<f64, i32>(random, seed, 1, pick(random, 2049, 6000), seed % 3 == 0 ? 2048 : pick(random, 1, 100))
      .select_in_blocks<1024>(1);
}

TEST_CASE("maxima bound the top k of a long row, unless ties or its order let too many through") {
  SEEDED(patterns);
  const Index k = GENERATE(1, 9, 64);
  TopK<bf16, i32>(random, seed, 3, pick(random, 512, 2000), k).select_in_blocks<32>(2);
  TopK<f32, i64>(random, seed, 2, pick(random, 4096, 9000), 8 * k).select_in_blocks<256>(1);
  TopK<i64, i64, true>(random, seed, 1, pick(random, 512, 2000), k).select_in_blocks<32>(1);

  // All the best lie with one thread, so its maxima hide most of them.
  TopK<f32, i32> crowded(random, seed, 2, 32 * 200, k);
  crowded.x.fill([&](Index col) { return static_cast<f32>((col % 32 == 5) == crowded.largest ? col + 1 : -col); });
  crowded.select_in_blocks<32>(1);
}

TEST_CASE("a row in registers gives its top k, sorted or not") {
  SEEDED(patterns);
  const Index cols = GENERATE(1, 33, 255, 256);
  const Index k = pick(random, 1, std::min<Index>(cols, 128));
  TopK<f16, i32>(random, seed, 2, cols, k).select_held<32, 8, true>();
  TopK<i64, i64>(random, seed, 2, 2 * cols, k).select_held<32, 16, false>();
  TopK<bf16, i32>(random, seed, 1, 32 * cols, 4 * k).select_held<256, 32, true>();
  TopK<f32, i64>(random, seed, 2, 32 * cols, 8 * k).select_held<256, 32, false>();
}

TEST_CASE("a bucket sort orders keys that are spread, that crowd beside an outlier, and that span all bits") {
  SEEDED(6);
  const auto count = static_cast<u32>(seed == 0 ? 1024 : pick(random, 257, 1024));
  const u64 spacing = seed % 3 == 2 ? u64{1} << 53 : pick(random, 1, 50);
  std::vector<u64> keys(1024);
  for (u32 i = 0; i < count; ++i) keys[i] = i * spacing + random() % spacing;
  if (seed % 3 != 0) keys[0] = ~u64{0};
  std::shuffle(keys.begin(), keys.begin() + count, random);
  std::vector<u64> wanted(keys.begin(), keys.begin() + count);
  std::sort(wanted.begin(), wanted.end(), std::greater());
  simt::launch(random, {1, 256}, [&] { bucket_sort<256, 1024>(keys.data(), count); });
  keys.resize(count);
  CHECK(keys == wanted);
}

TEST_CASE("a sampled threshold lets few candidates through, also in sorted and constant rows") {
  SEEDED(patterns);
  TopK<f32, i64> aligned(random, seed, 2, 4 * 4096 + pick(random, -5, 5), pick(random, 10, 50), true);
  aligned.filter<true, false>(32, 12, 1500);
  aligned.check_filtered(50, 1500);
  aligned.select_in_blocks<256>(2);

  TopK<f64, i32> presampled(random, seed, seed == 1 ? 2 : 1, pick(random, 9000, 12000), pick(random, 1, 20));
  presampled.filter<false, true>(4, 20, 1024);
  presampled.check_filtered(21, 300);
  presampled.select_in_blocks<1024>(2);
}

TEST_CASE("a threshold that lets too few or too many through does no harm") {
  SEEDED(3);
  TopK<f32, i64> too_few(random, seed, 2, 5000, 200, true);
  too_few.filter<true, false>(8, 0, 400);
  too_few.check_filtered(1, 199);
  too_few.select_in_blocks<256>(2);

  TopK<f32, i64> too_many(random, seed, 2, 5000, 10, true);
  too_many.filter<true, false>(8, 100, 100);
  too_many.check_filtered(101, 5000);
  too_many.select_in_blocks<256>(2);
}

TEST_CASE("many blocks select a large k, in the row's order") {
  SEEDED(patterns);
  const Index k = std::array{4097, 2049, 4096, 6500, 2500, 7000}[seed];
  TopK<f32, i64>(random, seed, 1, seed == 5 ? k : pick(random, k, 9000), k).select_in_grid(pick(random, 1, 3));
  TopK<bf16, i32>(random, seed, 2, 5000, pick(random, 1, 5000)).select_in_grid(pick(random, 1, 3));
  TopK<i64, i64>(random, seed, 2, 2600, 2100).select_in_grid(2);
  TopK<i8, i32>(random, 0, 2, 2600, 2100).select_in_grid(2);
}

TEST_CASE("a row may have more parts than a block has threads") {
  SEEDED(1);
  TopK<bf16, i32>(random, static_cast<int>(Pattern::ties), 1, 2600, 1700).select_in_grid(260);
}
