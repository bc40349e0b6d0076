// Rotary position embedding, in place. x is [heads, tokens, dim], with any strides; each token's two halves turn by
// the angles in row positions[token] of the tables, which are [max_position, dim / 2].
#pragma once

#include "tile/tile.cuh"

using namespace tile;

template <class T, int dim>
struct rotary {
  static constexpr Shape shape{32, dim / 2};

  static void run(auto block, Tensor<T, 3> x, Tensor<const i32, 1> positions, Tensor<const f32> cosines,
                  Tensor<const f32> sines) {
    const auto low = x.slice(2, 0, dim / 2);
    const auto high = x.slice(2, dim / 2, dim);
    for (const Position at : tiles(block, low)) {
      const auto rows = load<shape.rows, 1>(block, transposed(positions.at(at.row)));
      const auto cosine = gather_rows(cosines, rows, 0);
      const auto sine = gather_rows(sines, rows, 0);
      const auto first = load(block, low.at(at));
      const auto second = load(block, high.at(at));
      store(low.at(at), first * cosine - second * sine);
      store(high.at(at), second * cosine + first * sine);
    }
  }
};
