// Rotary position embedding of neighbouring pairs, as in GPT-J. x and y are [tokens, heads, dim], and may be one
// tensor. Each pair turns by an angle in row positions[token] of the tables, which are [max_position, dim / 2].
#pragma once

#include "tile/tile.cuh"

using namespace tile;

template <class T, int dim,
          int heads_at_once = dim <= 64    ? 64
                              : dim <= 128 ? 32
                                           : 16>
struct rotary_pairs {
  static constexpr Shape shape{heads_at_once, dim};
  static constexpr int warps = 2;  // few threads, so that each spends little of its time on addresses

  static void run(auto block, Tensor<const T, 3> x, Tensor<const i32, 1> positions, Tensor<const f32> cosines,
                  Tensor<const f32> sines, Tensor<T, 3> y) {
    for (const Position at : tiles(block, y)) {
      const auto [even, odd] = deinterleave(load(block, x.at(at)));
      const auto cosine = load<1>(like(even), cosines.at(positions(at.batch), 0));
      const auto sine = load<1>(like(even), sines.at(positions(at.batch), 0));
      store(y.at(at), interleave(even * cosine - odd * sine, odd * cosine + even * sine));
    }
  }
};
