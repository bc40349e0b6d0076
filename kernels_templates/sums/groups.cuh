// The rows of each group, as grouped GEMM reads its offsets.
#pragma once

#include "tile/tile.cuh"

namespace tilemint::kernels {

using namespace tile;

/// An offset is cut to the rows, and is at least the one before. So groups are asked for in rising order.
template <class Offset>
struct GroupRows {
  Tensor<const Offset, 1> offsets;
  int rows;
  int next = 0;
  int greatest = 0;

  TILE_INLINE Bounds of(Index group) {
    for (; next <= group; ++next) greatest = tile::max(greatest, at(next));
    return {greatest, tile::max(greatest, at(group + 1))};
  }

 private:
  TILE_INLINE int at(Index i) const { return static_cast<int>(meta::clamp<Offset>(offsets(i), 0, rows)); }
};

}  // namespace tilemint::kernels
