// Seeded dropout. The mask is never stored: the same seed gives it again, for the backward pass too.
#pragma once

#include "tile/tile.cuh"

using namespace tile;

template <class T, int size = 4096>
struct dropout {
  static constexpr Shape shape{1, size};
  static constexpr int warps = 4;

  static void run(auto block, Tensor<const T, 1> x, f32 p, u64 seed, Tensor<T, 1> y) {
    // Random bits cost more than memory does, so two neighbours share a word. That rounds p to a multiple of 2^-16.
    const auto threshold = static_cast<u32>(rintf(p * 0x10000));
    const float gain = 1 / (1 - p);
    for (const Position at : tiles(block, y)) {
      const auto [even, odd] = deinterleave(load(block, x.at(at)));
      const auto bits = random_bits(like(even), seed, {0, 0, at.col / 2});
      const auto kept = [&](const auto& values, const auto& half) {
        return select(half >= threshold, values * gain, 0.0F);
      };
      store(y.at(at), interleave(kept(even, bits & 0xFFFF), kept(odd, bits >> 16)));
    }
  }
};
