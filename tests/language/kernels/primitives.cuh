// Kernels for the operations on register tiles, each as a streaming kernel and as one with products.
#pragma once

#include "tile/tile.cuh"

using namespace tile;

struct NoParameter {};

/// With `warps`, it is a kernel with products.
template <int rows, int cols, int product_warps>
struct either_kind {
  static constexpr Shape shape{rows, cols};
  static constexpr int warps = product_warps;
  using Kind = meta::conditional_t<product_warps == 0, NoParameter, Scratch<f32, 16, 16>>;
};

template <class T, int rows, int cols, int product_warps = 0>
struct reshapes : either_kind<rows, cols, product_warps> {
  static void run(auto block, typename reshapes::Kind /*kind*/, Tensor<const T> x, Tensor<T, 3> out) {
    for ([[maybe_unused]] const Index once : items(block, 1)) {
      const auto tile = load(block, x.at(0, 0));
      const auto [even, odd] = deinterleave(tile);
      auto changed = tile;
      set_columns<3>(changed, columns<0, 2>(tile));
      set_rows<0>(changed, slice_rows<rows - 3, 3>(tile));
      const auto pair = deinterleave(columns<0, 2>(tile));
      store(out.at(0, 0, 0), transposed(tile));
      store(out.at(1, 0, 0), columns<1, cols - 2>(tile));
      store(out.at(2, 0, 0), cat_columns(tile, columns<cols - 1, 1>(tile)));
      store(out.at(3, 0, 0), cat_rows(tile, tile));
      store(out.at(4, 0, 0), interleave(odd, even));
      store(out.at(5, 0, 0), odd - load(like(odd), x.at(0, 0)));
      store(out.at(6, 0, 0), changed);
      store(out.at(7, 0, 0), tile - transposed(load<1, rows>(block, transposed(x).at(0, 0))));
      store(out.at(8, 0, 0), interleave(tile, tile));
      store(out.at(9, 0, 0), convert_layout(block, even) - columns<0, cols / 2>(tile));
      store(out.at(10, 0, 0), interleave(pair.odd, pair.even));
    }
  }
};

/// `places` gets the ascending and the descending order, the top 3, and then argmax and argmin of rows and of columns.
template <class T, int rows, int cols, int product_warps = 0, int length = cols>
struct orders : either_kind<rows, cols, product_warps> {
  static void run(auto block, typename orders::Kind /*kind*/, Tensor<const T> x, Tensor<T> sorted,
                  Tensor<i32, 3> places) {
    for ([[maybe_unused]] const Index once : items(block, 1)) {
      const auto tile = load<rows, length>(block, x.at(0, 0));
      const auto [values, indices] = row_sort(tile);
      store(sorted.at(0, 0), values);
      store(places.at(0, 0, 0), indices);
      store(places.at(1, 0, 0), row_sort<true>(tile).indices);
      store(places.at(2, 0, 0), row_top_k<3>(tile).indices);
      store(places.at(3, 0, 0), row_argmax(tile));
      store(places.at(4, 0, 0), row_argmin(tile));
      store(places.at(5, 0, 0), col_argmax(tile));
      store(places.at(6, 0, 0), col_argmin(tile));
    }
  }
};

template <int rows, int cols, int product_warps = 0>
struct randoms : either_kind<rows, cols, product_warps> {
  static void run(auto block, typename randoms::Kind /*kind*/, u64 seed, i32 first_col, Tensor<u32, 3> bits,
                  Tensor<u32, 3> by_coordinates, Tensor<f32, 3> uniform, Tensor<f32, 3> normal) {
    for (const Position at : tiles(block, bits)) {
      const Position from{at.batch, at.row, at.col + first_col};
      store(bits.at(at), random_bits(block, seed, from));
      store(by_coordinates.at(at),
            random_bits(seed, at.batch, row_indices(block) + at.row, col_indices(block) + from.col));
      store(uniform.at(at), random_uniform(block, seed, from));
      store(normal.at(at), random_normal(block, seed, from));
    }
  }
};

/// Rows 0 to 2 of `bins` get the sum, the least and the greatest of the values in each bin; `rows` adds up those of x.
template <class T, int rows, int cols, int product_warps = 0>
struct scatters : either_kind<rows, cols, product_warps> {
  static void run(auto block, typename scatters::Kind /*kind*/, Tensor<const T> x, Tensor<const i32> keys,
                  Tensor<T> bins, Tensor<T> by_rows, Tensor<T> twice, Tensor<T> mirrored) {
    for (const Position at : tiles(block, x)) {
      const auto down = row_indices(block) + at.row;
      const auto across = col_indices(block) + at.col;
      const auto values = load(elements_at(x, down, across));
      const auto key = load(block, keys.at(at), -1);
      atomic_add(elements_at(bins, 0, key), values);
      atomic_min(elements_at(bins, 1, key), values);
      atomic_max(elements_at(bins, 2, key), values);
      atomic_add(rows_at(by_rows, down % 5 - 1, at.col), values);
      atomic_add(twice.at(at), values);
      atomic_add(twice.at(at), values);
      store(elements_at(mirrored, down, x.cols() - 1 - across), values);
    }
  }
};

/// Each element takes a ticket from its bin, and each row and each tile one from a counter. `words` starts as -1.
template <class T, int rows, int cols, int product_warps = 0>
struct tickets : either_kind<rows, cols, product_warps> {
  static void run(auto block, typename tickets::Kind /*kind*/, Tensor<const i32> keys, Tensor<T, 1> counters,
                  Tensor<T, 3> words, Tensor<T, 3> old) {
    for (const Position at : tiles(block, keys)) {
      const auto key = load(block, keys.at(at), -1);
      const auto one = zeros<i32>(block);
      store(old.at(0, at.row, at.col), atomic_fetch_add(elements_at(counters, key), 1));
      store(old.at(1, at.row, at.col), one + atomic_fetch_add(elements_at(counters, full<0, 1>(block, 8)), 1));
      store(old.at(2, at.row, at.col), one + atomic_fetch_add(counters.at(9), full<1, 1>(block, 1)));
      store(old.at(3, at.row, at.col), atomic_exchange(words.at(0, at.row, at.col), key));
      store(old.at(4, at.row, at.col), atomic_compare_exchange(words.at(1, at.row, at.col), key - 3, one + 50));
      store(old.at(5, at.row, at.col), atomic_fetch_max(words.at(2, at.row, at.col), key - 4));
      if constexpr (meta::is_integer<T>) {
        atomic_and(words.at(3, at.row, at.col), key);
        atomic_or(words.at(3, at.row, at.col), one + 16);
        atomic_xor(words.at(3, at.row, at.col), one + 1);
      }
    }
  }
};

template <class T>
struct more_math {
  static constexpr Shape shape{1, 128};

  static void run(auto block, Tensor<const T, 1> given, Tensor<T> out) {
    for (const Position at : tiles(block, given)) {
      const auto x = load(block, given.at(at));
      int row = 0;
      [&](const auto&... results) {
        (store(out.at(row++, at.col), results), ...);
      }(clamp(x, -1, 0.5F), isnan(x), isinf(x), isfinite(x), round(x), trunc(x), expm1(x), log1p(x), log10(x), cbrt(x),
        tan(x), asin(x), acos(x), atan(x), sinh(x), cosh(x), erfc(x), atan2(x, 2), fmod(x, 0.75F), copysign(3, x),
        hypot(x, 2), fma(x, x, 1), bit_cast<f32>(bit_cast<u32>(cast<f32>(x)) ^ 0x80000000));
    }
  }
};

template <class Nibble, int rows, int cols, int product_warps = 0>
struct nibbles : either_kind<rows, cols, product_warps> {
  static void run(auto block, typename nibbles::Kind /*kind*/, Tensor<const f32> x, Tensor<u8> bytes,
                  Tensor<f32> back) {
    for (const Position at : tiles(block, x)) {
      const auto packed = pack(cast<Nibble>(load(block, x.at(at))));
      store(bytes.at(at.row, at.col / 2), packed);
      store(back.at(at), unpack<Nibble, f32>(packed, 2.0F, 1) + zeros(block));
    }
  }
};

/// The bytes make a thread's run 16 elements long, but the rows of floats end after any four.
struct wide_runs {
  static constexpr Shape shape{4, 64};
  static constexpr Alignment alignment = Alignment::always;

  static void run(auto block, Tensor<const u8, 1> gain, Tensor<const f32> x, Tensor<f32> y) {
    for (const Position at : tiles(block, y)) {
      const auto values = load(block, x.at(at));
      store(y.at(at), values * gain(0) + row_sum(values));
    }
  }
};

struct Counters {
  Tensor<u32, 1> first;
  Tensor<u32, 1> second;
};

struct Counting {
  i32 count;
  Counters counters;
  Tensor<i32> seen;
};

/// Every thread must get the same item, or its elements would be in another row.
template <int product_warps = 0>
struct draws : either_kind<64, 64, product_warps> {
  static void run(auto block, typename draws::Kind /*kind*/, Counting counting) {
    const auto visit = [&](Index item, int weight) {
      atomic_add(rows_at(counting.seen, full<0, 1>(block, item), 0), full(block, weight));
    };
    for (const Index item : dynamic_items(block, counting.counters.first, counting.count)) visit(item, 1);
    for (const Index item : dynamic_items(block, counting.counters.second, counting.count / 2)) visit(item, 100);
  }
};

template <int product_warps = 0>
struct complains : either_kind<64, 16, product_warps> {
  static void run(auto block, typename complains::Kind /*kind*/, Tensor<const bf16> x, bool prints) {
    for ([[maybe_unused]] const Index once : items(block, 1)) {
      if (prints) device_print(block, "cols", x.cols());
      if (prints) device_print(block, "x", load<2, 2>(block, x.at(0, 0)));
      device_assert(block, load(block, x.at(0, 0)) >= 0, "x is negative");
    }
  }
};

/// Row 0 of `out` gets the greatest of x's negations, the sum of x, and what a search for `target` in its running sum
/// finds.
template <int product_warps = 0>
struct scans : either_kind<64, 16, product_warps> {
  static constexpr bool scans_ranges = true;

  static void run(auto block, typename scans::Kind /*kind*/, Tensor<const i32, 1> x, u32 target, Tensor<i32> out) {
    for ([[maybe_unused]] const Index once : items(block, 1)) {
      const auto count = static_cast<int>(x.cols());
      const auto term = [&](int i) { return static_cast<u32>(x(i)); };
      const auto put = [&](int col, auto value) { store(out.at(0, col), full<1, 1>(block, static_cast<int>(value))); };
      const RangeHit hit = range_search(block, 0, count, target, term);
      put(0, range_max(block, 0, count, -1000, [&](int i) { return -x(i); }));
      put(1, range_sum(block, 0, count, term));
      put(2, hit.index);
      put(3, hit.before);
      put(4, hit.term);
    }
  }
};

/// Row i of `out` gets twice each of the first counts[i] numbers, and then how many there were.
template <int product_warps = 0>
struct queued : either_kind<64, 16, product_warps> {
  static constexpr bool queues_work = true;

  struct Work {
    int col;
    i64 value;
  };

  static void run(auto block, typename queued::Kind /*kind*/, Tensor<const i32, 1> counts, Tensor<i32> out) {
    prefetch_tensor(block, counts);
    WorkQueue queue(block);
    for (const Index row : items(block, counts.cols())) {
      const auto put = [&](int col, i64 value) { store(out.at(row, col), full<1, 1>(block, static_cast<int>(value))); };
      const auto find = [&](auto push) {
        for (int i = 0; i < counts(row); ++i) push(Work{i, 2 * i});
        return counts(row);
      };
      const int count = queue.template for_each<Work>(find, [&](const Work& work) { put(work.col, work.value); });
      put(count, count);
    }
  }
};

/// Counts how often each part of each item is visited.
struct visits_parts {
  static constexpr Shape shape{1, 1};

  static void run(auto block, u32 usual, Tensor<i32> visits) {
    for (const Part at : parts_of_items(block, visits.rows(), static_cast<u32>(visits.cols()), usual))
      atomic_add(visits.at(at.item, at.part), full<1, 1>(block, 1));
  }
};

struct negated_extremes {
  static constexpr Shape shape{8, 128};

  static void run(auto block, Tensor<const i32> x, Tensor<i32> out) {
    for ([[maybe_unused]] const Index once : items(block, 1)) {
      store(out.at(0, 0), row_max(-load(block, x.at(0, 0))));
      store(out.at(0, 1), row_min(-load(block, x.at(0, 0))));
    }
  }
};
