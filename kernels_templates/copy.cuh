// Copies between two tensors of one shape, with any strides. It repacks the operands that TMA and cp.async cannot read
// in place.
#pragma once

#include "tile/tile.cuh"

namespace tilemint::kernels {

using namespace tile;

/// With `crosswise` it is a transpose: a narrow tile then gives a warp whole sectors of both tensors.
template <class T, int rank, bool crosswise>
struct copy {
  static constexpr Shape shape = crosswise ? Shape{256, 32 / sizeof(T)} : Shape{8, sizeof(T) == 1 ? 1024 : 512};

  static void run(auto block, Tensor<const T, rank> from, Tensor<T, rank> to) {
    for (const Position at : tiles(block, to)) store(to.at(at), load(block, from.at(at)));
  }
};

}  // namespace tilemint::kernels
