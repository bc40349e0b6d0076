#pragma once

#include "tile/tile.cuh"

using namespace tile;

template <class T, int size = 4096>
struct vector_add {
  static constexpr Shape shape{1, size};

  static void run(auto block, Tensor<const T, 1> x, Tensor<const T, 1> y, Tensor<T, 1> sum) {
    for (const Position at : tiles(block, sum)) {
      store(sum.at(at), load(block, x.at(at)) + load(block, y.at(at)));
    }
  }
};
