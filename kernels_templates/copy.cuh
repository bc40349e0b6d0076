// Copies between two tensors of one shape, with any strides. It repacks the operands that a product cannot read in place.
#pragma once

#include "tile/tile.cuh"

namespace tilemint::kernels {

using namespace tile;

template <class T, int rank>
struct copy {
  static constexpr Shape shape{8, 512};

  static void run(auto block, Tensor<const T, rank> from, Tensor<T, rank> to) {
    for (const Position at : tiles(block, to)) store(to.at(at), load(block, from.at(at)));
  }
};

}  // namespace tilemint::kernels
