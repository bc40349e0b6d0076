#pragma once

#include "tile/tile.cuh"

using namespace tile;

// For rows of at most `width` elements.
template <class T, int width>
struct row_softmax {
  static constexpr Shape shape{4, width};

  static void run(auto block, Tensor<const T> x, Tensor<T> y) {
    for (const Position at : tiles(block, y)) {
      const auto scores = load(block, x.at(at), -infinity);
      const auto weights = exp(scores - row_max(scores));
      store(y.at(at), weights / row_sum(weights));
    }
  }
};
