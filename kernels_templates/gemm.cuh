// c = a * b for each matrix of a batch.
#pragma once

#include "tile/tile.cuh"

namespace tilemint::kernels {

using namespace tile;

template <class T, class Out, Order a_order, Order b_order, int tile_m, int tile_n, int tile_k, int cluster_m = 1,
          int cluster_n = 1>
struct gemm {
  using A = Multicast<Input<T, tile_m, tile_k, a_order, 3>, 1, cluster_n>;
  using B = Multicast<Input<T, tile_k, tile_n, b_order, 3>, cluster_m, 1>;
  using C = Output<Out, tile_m, tile_n, 3>;

  static void run(auto block, Ring<A, B> ring, A a, B b, C c) {
    for (const Position at : tiles(block, c)) {
      auto sum = zeros(block);
      accumulate(sum, ring, steps(a.cols(), tile_k), [&](Index k) {
        return Loads{a.at(at.batch, at.row, k), b.at(at.batch, k, at.col)};
      });
      store(c.at(at), sum);
    }
  }
};

}  // namespace tilemint::kernels
