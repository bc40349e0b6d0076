// Kernels whose tiles start before their tensor, or before their slice of it.
#pragma once

#include "tile/tile.cuh"

using namespace tile;

/// Where a test's tile lies: a slice [begin, end) of each dimension, and a corner within that.
#define EDGE_PARAMETERS Tensor<const i32, 1> begin, Tensor<const i32, 1> end, Tensor<const i32, 1> corner

template <bool sliced>
TILE_INLINE auto tile_at_edge(const auto& x, EDGE_PARAMETERS) {
  if constexpr (sliced) {
    const auto part = x.slice(0, begin(0), end(0)).slice(1, begin(1), end(1)).slice(2, begin(2), end(2));
    return part.at(corner(0), corner(1), corner(2));
  } else {
    return x.at(corner(0), corner(1), corner(2));
  }
}

template <Order order, bool sliced>
struct load_at_edge {
  using X = Input<f16, 128, 64, order, 3>;
  static constexpr Shape shape{128, 64};

  static void run(auto block, Ring<X> ring, X x, EDGE_PARAMETERS, Tensor<f16> out) {
    for (const Position at : tiles(block, out))
      store(out.at(at), load(load(block, ring, tile_at_edge<sliced>(x, begin, end, corner))));
  }
};

template <Order order, bool sliced>
struct store_at_edge {
  using Out = Output<f16, 128, 64, order, 3>;

  static void run(auto block, Tensor<const f16> values, EDGE_PARAMETERS, Out out) {
    for (const Position at : tiles(block, values))
      store(tile_at_edge<sliced>(out, begin, end, corner), load(block, values.at(at)));
  }
};

/// c = a * b, with a moved down and right. That is what a convolution's padding does.
struct shifted_product {
  using A = Input<f16, 64, 32>;
  using B = Input<f16, 32, 48>;
  using C = Output<f32, 64, 48>;

  static void run(auto block, Ring<A, B> ring, A a, B b, i32 down, i32 right, C c) {
    for (const Position at : tiles(block, c)) {
      auto sum = zeros(block);
      accumulate(sum, ring, steps(b.rows(), 32), [&](Index k) {
        return Loads{a.at(at.row - down, k - right), b.at(k, at.col)};
      });
      store(c.at(at), sum);
    }
  }
};

/// The tile of a paged sequence that starts at `row`.
struct load_pages_at {
  using X = Paged<Input<f16, 64, 32, row_major, 3>>;
  static constexpr Shape shape{64, 32};

  static void run(auto block, Ring<X> ring, X x, Tensor<const i32, 1> table, i32 length, i32 row, Tensor<f16> out) {
    for (const Position at : tiles(block, out))
      store(out.at(at), load(load(block, ring, x.at(Pages{table, length, row}, row, 0))));
  }
};
