// Every function of the language, in every place where it may be called. See tests/python/test_stress.py.
//
// A family's apply() takes a tile of whole numbers from -2 to 2, and gives whole numbers, so that every lowering must
// give the same bits.
#pragma once

#include "tile/tile.cuh"

using namespace tile;

constexpr int width = 32;
constexpr int depth = 4 * width;  // of the loops

TILE_INLINE auto small(const auto& tile) { return cast<float>(cast<i32>(tile) % 3); }

struct Elementwise {
  TILE_INLINE static auto apply(auto block, const auto& /*kernel*/, Index k, auto x) {
    const auto n = cast<i32>(x);
    auto bits = ((n & 3) | (n ^ 5)) + (abs(n) << 2) - (~n >> 1) + n * n / 2 + (n < 0 || !(n != 1 && n >= 0));
    bits += row_indices(block) - col_indices(block) + diagonal_indices(block, static_cast<int>(k));
    const auto positive = abs(x) + 1;
    auto y = rint(8 * exp(x)) + exp2(positive) + rint(8 * log(positive)) + rint(8 * log2(positive));
    y += rint(8 * sqrt(positive)) + rint(8 * rsqrt(positive)) + rint(8 * sin(x)) + rint(8 * cos(x));
    y += rint(8 * tanh(x)) + rint(8 * erf(x)) + rint(8 * sigmoid(x)) + floor(x / 2) + ceil(x / 2);
    y += rint(pow(positive, 2.0F)) + min(x, 1.0F) + max(x, 0.0F) + select(x > 0, x, full(block, 3.0F));
    y += keep_before(20, x, 1) + keep_from(row_indices(block) % width, x, 2) + rint(6 * inverse_or_zero(x));
    const auto quickly = [](float v) {
      return approximate::exp2(v) + approximate::tanh(v) + approximate::inverse(v + 3);
    };
    y += rint(4 * map(quickly, x)) + map([](float v, int row, int col) { return v * (row % 2 + col % 3); }, x);
    set_columns<16>(y, columns<0, 16>(y) + columns<16, 16>(y));
    return rint(y) + cast<float>(bits) + zeros(block);
  }
};

struct Reads {
  TILE_INLINE static auto apply(auto block, const auto& kernel, Index k, auto x) {
    const auto& table = kernel.table;
    const auto rows = (row_indices(block) * 7 + k) % table.rows();
    auto y = load(block, table.at(-3, k)) + load_if(x > 0, table.slice(1, 1, depth).at(0, k), 1);
    y += load(block, transposed(table.at(k, 0))) + load(block, table.every(0, 2).swapped(0, 1).at(1, 2));
    y += gather(table[1], cast<i32>(x) + 2) + gather_rows(table, rows, k) + load(rows_at(table, rows, 0));
    return y + table(2, k) + misalignment(table.at(0, 1));
  }
};

struct Writes {
  TILE_INLINE static auto apply(auto block, const auto& kernel, Index k, auto x) {
    const Index row = kernel.at.row;
    atomic_add(kernel.marks.slice(1, 0, 8).at(row, 0), x);
    atomic_max(kernel.marks.slice(1, 8, 16).at(row, 0), x);
    if (k == width) {
      store_if(x != 0, kernel.marks.slice(1, 16, 20).at(row, 0), x);
      store(kernel.marks.slice(1, 20, 24).at(row, 0), x);
      store(rows_at(kernel.marks, row + (row_indices(block) ^ 5), 24), x);
    }
    store(kernel.staged.at(row, k), x);
    return x;
  }
};

struct AlongRows {
  TILE_INLINE static auto apply(auto block, const auto& /*kernel*/, Index /*k*/, auto x) {
    const auto both = [](i32 a, i32 b) { return a ^ b; };
    RunningSoftmax softmax(block);
    softmax.weigh(x - 1);
    const auto weighed = softmax.weigh(x);
    const auto y = row_sum(x) + row_max(x) + row_min(x) + row_reduce(cast<i32>(x), 0, both) + row_scan(x);
    return y + rint(4 * weighed.weights) + rint(4 * softmax.log_sum()) + rint(64 * softmax.normaliser());
  }
};

struct DownColumns {
  TILE_INLINE static auto apply(auto /*block*/, const auto& /*kernel*/, Index /*k*/, auto x) {
    const auto both = [](i32 a, i32 b) { return a ^ b; };
    return col_sum(x) + col_max(x) + col_min(x) + col_reduce(cast<i32>(x), 0, both) + col_scan(x);
  }
};

struct Products {
  TILE_INLINE static auto apply(auto block, const auto& kernel, Index k, auto x) {
    const auto right = load(block, kernel.firsts, kernel.w.at(k, 0));
    const auto left = share(kernel.scratch, x);
    auto y = dot(left, right);
    mma(y, cast<f16>(x), transposed(right));
    return y + load(left) + col_sum(load(right));
  }
};

struct Loops {
  TILE_INLINE static auto apply(auto block, const auto& kernel, Index k, auto x) {
    const auto& w = kernel.w;
    auto y = x;
    accumulate(y, kernel.pairs, steps(k, depth, width), [&](Index i) {
      return Loads{kernel.x.at(kernel.at.row, i), w.at(i, 0)};
    });
    chain(
        y, share(kernel.scratch, x), kernel.firsts, kernel.seconds, steps(k, width),
        [&](Index i) {
          return Loads{w.at(i, 0), w.at(depth - width - i, 0)};
        },
        [](Index, const auto& scores) { return small(scores); });
    for_each(
        block, kernel.seconds, part_of(steps(depth, width), 1, 2), [&](Index i) { return w.at(i, 0); },
        [&](Index, const auto& tile) { y += col_max(load(tile)); });
    return y;
  }
};

enum class Site { outside, for_each, chain, scales };

template <class Family, Site site, int rows, int stages, int resident>
struct stress {
  using X = Input<f16, rows, width>;
  using W = Input<f16, width, width>;
  using Left8 = Input<i8, rows, 128>;
  using Right8 = Input<i8, 128, width, column_major>;
  using Out = Output<f32, rows, width>;
  static constexpr int resident_blocks = resident;
  static constexpr bool whole_rows = true;

  /// What a family may use.
  struct Parts {
    FixedRing<stages, W>& firsts;
    FixedRing<2, W>& seconds;
    FixedRing<2, X, W>& pairs;
    Scratch<f16, rows, width> scratch;
    const X& x;
    const W& w;
    const Tensor<const f32>& table;
    const Tensor<i32>& marks;
    const Out& staged;
    Position at;
  };

  static void run(auto block, FixedRing<stages, X> ring, FixedRing<stages, W> firsts, FixedRing<2, W> seconds,
                  FixedRing<2, X, W> pairs, FixedRing<stages, Left8, Right8> bytes, Scratch<f16, rows, width> scratch,
                  X x, W w, Left8 left8, Right8 right8, Tensor<const f32> table, Tensor<i32> marks, Out staged,
                  Out out) {
    for (const Position at : tiles(block, out)) {
      const Parts parts{firsts, seconds, pairs, scratch, x, w, table, marks, staged, at};
      const auto apply = [&](Index k, const auto& tile) {
        return cast<float>(cast<i32>(Family::apply(block, parts, k, small(tile))) % 64);
      };
      const auto where = [&](Index k) { return x.at(at.row, k); };
      auto sum = zeros(block);
      if constexpr (site == Site::outside) {
        for (const Index k : steps(depth, width)) {
          const auto values = load(load(block, ring, where(k)));
          sum += apply(k, values);
        }
      } else if constexpr (site == Site::for_each) {
        for_each(block, ring, steps(depth, width), where,
                 [&](Index k, const auto& tile) { sum += apply(k, load(tile)); });
      } else if constexpr (site == Site::chain) {
        chain(
            sum, load(block, ring, where(0)), firsts, seconds, steps(depth, width),
            [&](Index k) {
              return Loads{w.at(k, 0), transposed(w.at(k, 0))};
            },
            apply);
      } else {
        accumulate(
            sum, bytes, steps(depth, width),
            [&](Index k) {
              return Loads{left8.at(at.row, 4 * k), right8.at(4 * k, 0)};
            },
            [&](Index k) {
              return Scales{row_max(apply(k, load(block, table.at(0, k)))), 1.0F};
            });
      }
      store(out.at(at), sum);
    }
  }
};

/// The functions that belong to kernels that split, with ordinary reads of the ring just before combine() takes it.
template <int rows, int stages, int resident>
struct stress_combine {
  using X = Input<f16, rows, 2 * width>;
  using Out = Output<f32, rows, 16>;
  static constexpr int resident_blocks = resident;
  static constexpr bool splits = true;

  static void run(auto block, FixedRing<stages, X> ring, X x, Out out) {
    for (const Index item : paired_items(block, ceil_div(out.rows(), rows))) {
      const Index row = Index{rows} * long_and_short(item, ceil_div(out.rows(), rows));
      auto sum = zeros(block);
      for_each(
          block, ring, part_of(block, steps(x.cols(), 2 * width)), [&](Index k) { return x.at(row, k); },
          [&](Index, const auto& tile) { sum += columns<16, 16>(load(tile)); });
      combine(sum, ring);
      store(out.at(row, 0), sum);
    }
  }
};

/// Those of streaming kernels: out = x - its row's sum + the greatest sum of its band of rows.
template <int rows>
struct stress_streaming {
  static constexpr Shape shape{rows, 128};
  static constexpr int resident_blocks = 4;
  static constexpr bool splits = true;

  static void run(auto block, Tensor<const f32> x, Tensor<f32> out) {
    for (const Index item : items(block, ceil_div(x.rows(), rows))) {
      const Steps cols = part_of(block, steps(x.cols(), shape.cols));
      auto total = zeros<float, 0, 1>(block);
      for (const Index col : cols) total += row_sum(load(block, x.at(item * rows, col)));
      prefetch(block, x.at((item + 1) * rows, 0));
      total = across_parts(total, [](float a, float b) { return a + b; });
      const float top = scalar(col_max(across_parts(total, [](float a, float b) { return max(a, b); })));
      for (const Index col : cols) store(out.at(item * rows, col), load(block, x.at(item * rows, col)) - total + top);
    }
  }
};

/// y = x.
struct through_ring {
  using X = Input<f32, 64, 32>;
  static constexpr Shape shape{64, 32};
  static constexpr int resident_blocks = 4;

  static void run(auto block, FixedRing<1, X> ring, X x, Tensor<f32> y) {
    for (const Position at : tiles(block, y)) {
      const auto values = load(load(block, ring, x.at(at)));
      store(y.at(at), values);
    }
  }
};

/// The log-sum-exp of each row, with a softmax that lasts through a for_each.
struct log_sum_exp {
  using X = Input<bf16, 64, 64>;
  static constexpr Shape shape{64, 64};

  static void run(auto block, Ring<X> ring, X x, Tensor<f32> y) {
    for (const Position at : tiles(block, x.rows(), 64)) {
      RunningSoftmax softmax(block);
      for_each(
          block, ring, steps(x.cols(), 64), [&](Index k) { return x.at(at.row, k); },
          [&](Index, const auto& tile) { softmax.weigh(load(tile)); });
      store(y.at(at.row, 0), softmax.log_sum());
    }
  }
};
