// Converts the fp8 values of a long prefill to f16 once, which the loader would otherwise do for each tile of queries.
#pragma once

#include "tile/tile.cuh"

namespace tilemint::kernels {

using namespace tile;

template <class T>
struct widen_values {
  static constexpr Shape shape{128, 64};
  static constexpr int longest_run = 8;

  static void run(auto block, Tensor<const T, 4> from, Tensor<f16, 4> to) {
    for (const Position at : tiles(block, to)) store(to.at(at), load(block, from.at(at)));
  }
};

}  // namespace tilemint::kernels
