// The tables of RoPE, as both of its kernels take them.
#pragma once

#include "fault.cuh"
#include "tile/tile.cuh"

namespace tilemint::kernels {

using namespace tile;

/// The angles by which pairs turn.
template <class Table, class Id>
struct RotaryTables {
  Tensor<const Table, 3> cosines;  ///< [batch, rows, pairs]
  Tensor<const Table, 3> sines;
  Tensor<const Id> positions;  ///< [batch, tokens]: each token's row. Without them, that is its number.

  /// Beyond the batch it is 0.
  TILE_INLINE Index position_of(u32 entry, u32 token) const {
    if (entry >= cosines.extent(0)) return 0;
    return positions.cols() > 0 ? static_cast<Index>(positions(entry, token)) : Index{token};
  }

  /// The word of a Fault, or 0. `token` counts the whole batch.
  TILE_INLINE u64 check(u32 token, Index position) const {
    const auto shown = static_cast<int>(meta::clamp<Index>(position, -0x7FFFFFFF, 0x7FFFFFFF));
    return position >= 0 && position < cosines.rows() ? 0 : Fault{Fault::position, token, shown}.word();
  }
};

}  // namespace tilemint::kernels
