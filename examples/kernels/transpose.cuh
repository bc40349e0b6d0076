// y = x transposed, with whole vectors on both sides. Unless all rows start at multiples of 16 bytes, it is much faster
// with `aligned` false: neighbouring threads then still store neighbouring bytes.
#pragma once

#include "tile/tile.cuh"

using namespace tile;

template <class T, bool aligned = true, int side = sizeof(T) <= 2 && aligned ? 128 : 64>
struct transpose {
  static constexpr Shape shape{side, side};
  static constexpr int warps = 8;
  static constexpr int longest_run = ceil_div(aligned ? 16 : 4, sizeof(T));

  static void run(auto block, Tensor<const T> x, Tensor<T> y) {
    for (const Position at : tiles(block, y)) store(y.at(at), transposed(load(block, x.at(at.col, at.row))));
  }
};
