// Clears the rows of a grouped product's output that belong to no group.
#pragma once

#include "tile/tile.cuh"

namespace tilemint::kernels {

using namespace tile;

/// The rows to which grouped_tiles() gives no tile. There is at least one offset.
///
/// Blocks take rows in turn, and the first warpgroup shares a row. Storing tiles instead would share addresses with the
/// epilogue, which then stay in registers that the main loop needs.
template <class Block, class T, class Offset>
TILE_INLINE void zero_outside_groups(Block /*block*/, const Tensor<T>& out, const Tensor<const Offset, 1>& offsets) {
  if constexpr (Block::computes) {
    constexpr u32 threads = TILE_ON_GPU ? 128 : 1;
    const u32 thread = detail::opaque(detail::thread_index());
    const auto rows = static_cast<u32>(out.rows());
    const auto offset = [&](u32 i) {
      return static_cast<u32>(detail::clamp<Offset>(offsets.data[i * offsets.strides[0]], 0, static_cast<int>(rows)));
    };
    const auto groups = static_cast<u32>(offsets.cols() - 1);
    const u32 begin = offset(0);
    u32 end = offset(groups);
    if ((begin == 0 && end == rows) || thread >= threads) return;
    // Where offsets decrease, the groups end at the greatest.
    for (u32 i = 0; i < groups; ++i) end = detail::max(end, offset(i));
    TILE_NO_UNROLL
    for (u32 i = Block::Plan::block_index(); i < rows - (end - begin); i += Block::Plan::block_count()) {
      T* const row = out.data + (i < begin ? i : i + (end - begin)) * out.strides[0];
      TILE_NO_UNROLL
      for (u32 col = thread; col < static_cast<u32>(out.cols()); col += threads) row[col * out.strides[1]] = T{};
    }
  }
}

}  // namespace tilemint::kernels
