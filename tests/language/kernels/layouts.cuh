// Kernels whose products have other heights and layouts than the kernel's tile, or operands that are gathered or made.
#pragma once

#include "tile/tile.cuh"

using namespace tile;

/// c = a * b and d += a * b in tiles of rows x cols, in a kernel of so many warps.
template <class T, int rows, int cols, int warp_count, Order a_order = row_major, Order b_order = column_major,
          class Out = f32>
struct any_height {
  static constexpr Shape shape{16 * warp_count, 64};
  static constexpr int warps = warp_count;
  static constexpr int depth = sizeof(T) == 1 ? 128 : 32;
  using A = Input<T, rows, depth, a_order>;
  using B = Input<T, depth, cols, b_order>;
  using C = Output<Out, rows, cols>;

  struct Operands {
    FixedRing<2, A, B> ring;
    A a;
    B b;
  };

  static void run(auto block, Operands in, C c, C d, Tensor<f32> sums) {
    const auto view = with_shape<rows, cols>(block);
    for (const Position at : tiles(view, c)) {
      auto sum = zeros<SumOf<T>>(view);
      accumulate(sum, in.ring, steps(in.a.cols(), depth), [&](Index k) {
        return Loads{in.a.at(at.row, k), in.b.at(k, at.col)};
      });
      store(c.at(at), sum);
      atomic_add(d.at(at), sum);
      atomic_add(sums.at(at.row, 0), row_sum(sum));
    }
  }
};

/// out = x[64:128, 64:192] * x[0:128, 128:256], and the same as one warpgroup would compute it.
template <Order order>
struct shared_parts {
  static constexpr Shape shape{128, 128};
  using X = Input<f16, 128, 256, order>;

  static void run(auto block, FixedRing<1, X> ring, X x, Tensor<f32, 3> out) {
    for ([[maybe_unused]] const Index once : items(block, 1)) {
      const auto all = load(block, ring, x.at(0, 0));
      const auto left = columns<64, 128>(slice_rows<64, 64>(all));
      const auto right = columns<128, 128>(all);
      store(out.at(0, 0, 0), dot(left, right));
      store(out.at(1, 0, 0), dot(load(left), right));
      store(out.at(2, 0, 0), load(with_shape<64, 128>(block), left));
    }
  }
};

/// c = a[ids, shift:] * b.
template <class T, int rows, int depth, int down = 1, bool split = false>
struct gathers {
  static constexpr bool splits = split;
  using A = Gathered<Input<T, rows, depth>>;
  using B = Multicast<Input<T, depth, 64, column_major>, down>;
  using C = Output<f32, rows, 64>;

  static void run(auto block, Ring<A, B> ring, A a, Tensor<const i32, 1> ids, i32 shift, B b, C c) {
    for (const Position at : tiles(block, c)) {
      const auto id_of = [&](int row) { return at.row + row < ids.cols() ? ids(at.row + row) : -1; };
      auto sum = zeros(block);
      accumulate(sum, ring, part_of(block, steps(b.rows(), depth)), [&](Index k) {
        return Loads{a.at(a.at(id_of, shift), k + shift), b.at(k, at.col)};
      });
      if constexpr (split) combine(sum, ring);
      store(c.at(at), sum);
    }
  }
};

/// out = (q * k^T) * v for head 1 of a sequence in pages, with the items drawn on the device.
struct paged_chain {
  static constexpr Shape shape{128, 64};
  using Q = Input<bf16, 128, 64>;
  using Cache = Gathered<Input<bf16, 48, 64, row_major, 4>>;

  static void run(auto block, FixedRing<1, Q> queries, Ring<Cache> keys, Ring<Cache> values, Q q, Cache k, Cache v,
                  Tensor<const i32, 1> table, i32 length, i32 first, Tensor<u32, 1> counter, Tensor<f32> out) {
    const Pages pages{table, length, first};
    for (const Index item : dynamic_items(block, counter, ceil_div(q.rows(), 128))) {
      auto sum = zeros(block);
      chain(
          sum, load(block, queries, q.at(128 * item, 0)), keys, values, steps(length, 48),
          [&](Index key) {
            return Loads{transposed(k.at(pages, 1, key, 0)), v.at(pages, 1, key, 0)};
          },
          [](Index /*key*/, auto scores) { return scores; });
      store(out.at(128 * item, 0), sum);
    }
  }
};

/// A ping-pong that is right with one of each.
struct irregular_ping_pong {
  static constexpr Overlap overlap = Overlap::ping_pong;
  using A = Input<bf16, 64, 64>;
  using C = Output<f32, 64, 64>;

  static void run(auto block, Ring<A, A> ring, A a, i32 passes, i32 loops, C c) {
    for ([[maybe_unused]] const Index pass : steps(passes, 1)) {
      for (const Position at : tiles(block, c)) {
        auto sum = zeros(block);
        for ([[maybe_unused]] const Index loop : steps(loops, 1))
          accumulate(sum, ring, steps(a.cols(), 64), [&](Index k) { return Loads{a.at(at.row, k), a.at(k, at.col)}; });
        store(c.at(at), sum);
      }
    }
  }
};

/// y = w * x for 4-bit w, with a scale, and for u4 a zero point, for each row and each 128 of k.
template <class Nibble, class T, int rows, Overlap how = Overlap::none, class Scale = T>
struct four_bits {
  static constexpr bool whole_rows = true;
  static constexpr Overlap overlap = how;
  using W = Input<u8, rows, 64>;
  using X = Input<T, 128, 32, column_major>;
  using Y = Output<f32, rows, 32>;

  static void run(auto block, Ring<W, X> ring, W w, Tensor<const Scale> scales, Tensor<const i32> points, X x, Y y) {
    for (const Position at : tiles(block, y)) {
      const auto dequantize = [&](Index k, const auto& bytes) {
        const auto scale = load<0, 1>(block, scales.at(at.row, k / 128));
        if constexpr (meta::is_same_v<Nibble, u4>) {
          return unpack<u4, T>(bytes, scale, cast<u4>(load<0, 1>(block, points.at(at.row, k / 128))));
        } else {
          return unpack<Nibble, T>(bytes, scale);
        }
      };
      auto sum = zeros(block);
      accumulate(
          sum, ring, steps(x.rows(), 128),
          [&](Index k) {
            return Loads{w.at(at.row, k / 2), x.at(k, at.col)};
          },
          TransformLeft{dequantize});
      store(y.at(at), sum - col_max(sum * 0));  // a reduction across warps, which a ping-pong makes in each warpgroup
    }
  }
};
