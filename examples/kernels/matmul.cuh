#pragma once

#include "tile/tile.cuh"

using namespace tile;

template <class T, int tile_m = 128, int tile_n = 256, int tile_k = 64>
struct matmul {
  using A = Input<T, tile_m, tile_k>;
  using B = Multicast<Input<T, tile_k, tile_n, column_major>, 2>;
  using C = Output<T, tile_m, tile_n>;

  static void run(auto block, Ring<A, B> ring, A a, B b, C c) {
    for (const Position at : tiles(block, c)) {
      auto sum = zeros(block);
      accumulate(sum, ring, steps(a.cols(), tile_k), [&](Index k) { return Loads{a.at(at.row, k), b.at(k, at.col)}; });
      store(c.at(at), sum);
    }
  }
};
