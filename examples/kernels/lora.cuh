// A linear layer with a low-rank adapter: y = x w + (x a) b, given xa = x a. The second product just continues the
// first one's sum. w is [k, n] and b is [rank, n], both contiguous down their columns, as transposed weights are.
#pragma once

#include "tile/tile.cuh"

using namespace tile;

template <class T, int tile_n = 256>
struct lora {
  using Left = Input<T, 128, 64>;
  using Right = Multicast<Input<T, 64, tile_n, column_major>, 2>;
  using Result = Output<T, 128, tile_n>;

  static void run(auto block, Ring<Left, Right> ring, Left x, Right w, Left xa, Right b, Result y) {
    for (const Position at : tiles(block, y)) {
      auto sum = zeros(block);
      const auto add_product = [&](const Left& left, const Right& right) {
        accumulate(sum, ring, steps(left.cols(), 64), [&](Index k) {
          return Loads{left.at(at.row, k), right.at(k, at.col)};
        });
      };
      add_product(x, w);
      add_product(xa, b);
      store(y.at(at), sum);
    }
  }
};
