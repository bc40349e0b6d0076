// y = x transposed, with whole vectors on both sides.
#pragma once

#include "tile/tile.cuh"

using namespace tile;

template <class T, int side = sizeof(T) <= 2 ? 128 : 64>
struct transpose {
  static constexpr Shape shape{side, side};
  static constexpr int warps = 8;

  static void run(auto block, Tensor<const T> x, Tensor<T> y) {
    for (const Position at : tiles(block, y)) store(y.at(at), transposed(load(block, x.at(at.col, at.row))));
  }
};
