#include <numeric>

#include "simt/data.hpp"
#include "sort/merge_sort.cuh"
#include "sort/onesweep.cuh"

using namespace test;

namespace {

/// Keys, and their positions as results. A small tile and few threads in the merge sort keep the rows short.
template <class T>
struct Sorting {
  static constexpr SweepTiling tiling{256, 17, 1, 2};

  Sorting(Random& random, Index rows, Index cols)
      : random(random),
        descending(random() % 2 == 0),
        keys(rows, cols, any_strides(random)),
        sorted(rows, cols, any_strides(random)),
        positions(rows, cols, any_strides(random)) {
    keys.fill([&](Index /*col*/) { return any_value<T>(random); });
  }

  Fault cut(Matrix<i32> list) {
    offsets = std::move(list);
    windows = garbage<SegmentAtWindow>(ceil_div(keys.cols, window_size));
    u64 fault = 0;
    simt::launch(random, {1, 128}, [&] {
      find_segments<i32>(offsets.first_row(), keys.cols, windows.data(), &is_bad, host::tensor(&fault, 1));
    });
    return Fault::from_word(fault);
  }

  template <int items, bool by_offsets>
  void merge(u32 rows_in_block) {
    const auto threads =
        static_cast<int>(ceil_div(rows_in_block * ceil_div(by_offsets ? 2 * window_size : keys.cols, items), 32) * 32);
    const Index blocks = by_offsets ? std::ssize(windows) : ceil_div(keys.rows, rows_in_block);
    simt::launch(random, {blocks, threads, false, threads * items * composite_bytes(sizeof(T), by_offsets)}, [&] {
      merge_sort<T, Carry::positions, u64, items, 512, by_offsets, i32>(
          keys.view(), sorted.view(), {}, positions.view(), rows_in_block, offsets.first_row(), windows.data(), &is_bad,
          descending);
    });
  }

  template <class Count>
  void sweep() {
    constexpr int passes = sizeof(T);
    const auto in_row = static_cast<u32>(ceil_div(keys.cols, tiling.size()));
    const Index tiles = windows.empty() ? keys.rows * in_row : std::ssize(windows);
    const void* const segments = windows.empty() ? nullptr : windows.data();
    std::vector<Count> histograms(tiles * passes * radix);
    std::vector<Count> states(tiles * radix);
    simt::launch(random, {tiles, 512}, [&] {
      digit_histograms<T>(keys.view(), histograms.data(), in_row, tiling.size(), segments, &is_bad);
    });
    std::array spare_keys{Matrix<T>(keys.rows, keys.cols), Matrix<T>(keys.rows, keys.cols)};
    std::array spare_positions{Matrix<u64>(keys.rows, keys.cols), Matrix<u64>(keys.rows, keys.cols)};
    for (int pass = 0; pass < passes; ++pass) {
      const bool is_last = pass == passes - 1;
      const auto kernel = pass == 0 ? onesweep<T, Carry::positions, u64, u64, Count, tiling>
                                    : onesweep<T, Carry::values, u64, u64, Count, tiling>;
      simt::launch(random, {tiles, tiling.threads, true, tiling.shared_bytes(sizeof(T) + 8)}, [&] {
        kernel((pass == 0 ? keys : spare_keys[1 - pass % 2]).view(), (is_last ? sorted : spare_keys[pass % 2]).view(),
               spare_positions[1 - pass % 2].view(), (is_last ? positions : spare_positions[pass % 2]).view(),
               histograms.data(), states.data(), in_row, segments, &is_bad, pass, descending, 1);
      });
    }
  }

  /// The values must have the bits of their sources, so zeros keep their signs and NaNs their payloads.
  void check() {
    CAPTURE(sizeof(T), keys.rows, keys.cols, descending);
    std::vector<Index> bounds{0};
    for (Index j = 0; j < offsets.cols; ++j) bounds.push_back(std::clamp<Index>(offsets[j], 0, keys.cols));
    bounds.push_back(keys.cols);
    auto wanted = sorted;
    auto wanted_positions = positions;
    for (Index row = 0; row < keys.rows; ++row) {
      for (std::size_t j = 1; j < bounds.size(); ++j) {
        const Index begin = bounds[j - 1];
        std::vector<std::pair<Exact, Index>> order;
        for (Index i = begin; i < bounds[j]; ++i) order.emplace_back(convert_to<Exact>(keys(row, i)), i - begin);
        std::ranges::stable_sort(order, [&](const auto& a, const auto& b) {
          return descending ? comes_before(b.first, a.first) : comes_before(a.first, b.first);
        });
        for (Index i = 0; i < std::ssize(order); ++i) {
          wanted(row, begin + i) = keys(row, begin + order[i].second);
          wanted_positions(row, begin + i) = order[i].second;
        }
      }
    }
    check_equal(positions, wanted_positions);
    CHECK(same_bits(sorted.memory, wanted.memory));
  }

  Random& random;
  bool descending;
  Matrix<T> keys;
  Matrix<T> sorted;
  Matrix<u64> positions;
  Matrix<i32> offsets{1, 0};
  std::vector<SegmentAtWindow> windows;
  u32 is_bad = 0;
};

template <class T, int items>
void check_merge(Random& random, Index rows, Index cols) {
  Sorting<T> sorting(random, rows, cols);
  sorting.template merge<items, false>(pick(random, 1, std::max<Index>(100 * items / (cols + items), 1)));
  sorting.check();
}

template <class T, class Count>
void check_sweep(Random& random, Index rows, Index cols) {
  Sorting<T> sorting(random, rows, cols);
  sorting.template sweep<Count>();
  sorting.check();
}

}  // namespace

TEST_CASE("a block merge-sorts rows of any length") {
  const Index cols = GENERATE(1, 2, 5, 9, 17, 18, 52, 300, 1025, 4400);
  Random random(cols);
  const Index rows = 1 + 600 / (cols + 5);
  check_merge<f32, 17>(random, rows, cols);
  check_merge<f64, 9>(random, rows, cols);
  if (cols < 2000) check_merge<bf16, 5>(random, rows, cols);
  if (cols < 2000) check_merge<i8, 17>(random, rows, cols);
}

TEST_CASE("onesweep sorts rows, whichever edge of a tile they end at") {
  constexpr Index tile = Sorting<f32>::tiling.size();
  const Index cols = GENERATE_COPY(Index{33}, tile - 1, tile, 3 * tile + 1);
  Random random(cols);
  check_sweep<f32, u32>(random, cols > tile ? 1 : 2, cols);
  check_sweep<i16, u64>(random, 1, cols);
  check_sweep<u8, u32>(random, 2, cols);
  if (cols < tile) check_sweep<f64, u32>(random, 1, cols);
}

TEST_CASE("segments of any lengths are sorted, and so are the elements before and after them") {
  const Index longest = GENERATE(3, 200, 2500, 12000);
  SEEDED(2);
  const Index n = pick(random, 1, 2 * longest + 7000);
  Sorting<f16> sorting(random, 1, n);
  CHECK(sorting.cut(any_offsets<i32>(random, n, longest)).kind == Fault::none);
  sorting.sweep<u32>();
  sorting.merge<17, true>(1);
  sorting.check();
}

TEST_CASE("segments may end at the edges of windows, and be just too long for the merge sort") {
  const Index past = GENERATE(-1, 0, 1);
  Random random(past);
  Sorting<i16> sorting(random, 1, 6 * window_size + past);
  const std::array<Index, 5> list{window_size + past, 2 * window_size + past, 3 * window_size, 4 * window_size - 1,
                                  5 * window_size + past};
  Matrix<i32> offsets(1, list.size());
  offsets.fill([&](Index j) { return static_cast<i32>(list[j]); });
  sorting.cut(offsets);
  sorting.sweep<u32>();
  sorting.merge<17, true>(1);
  sorting.check();
}

TEST_CASE("a sort reports offsets that decrease, and writes nothing") {
  SEEDED(2);
  Sorting<i16> sorting(random, 1, 20000);
  Matrix<i32> offsets(1, 9);
  offsets.fill([&](Index /*j*/) { return static_cast<i32>(pick(random, 0, 20000)); });
  const auto untouched = sorting.sorted.memory;
  CHECK(sorting.cut(offsets).kind == Fault::sort_offsets);
  sorting.sweep<u32>();
  sorting.merge<17, true>(1);
  CHECK(same_bits(sorting.sorted.memory, untouched));
}
