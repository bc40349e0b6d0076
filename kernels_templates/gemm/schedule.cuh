// Which tiles of the output a block computes, for each Schedule.
#pragma once

#include "gemm/operands.cuh"

namespace tilemint::kernels {

/// The parameters that a Schedule adds to the kernel.
template <Schedule schedule, class Offset = detail::conditional_t<schedule == Schedule::long_groups, i64, i32>>
using ArgumentsOf =
    detail::conditional_t<schedule == Schedule::groups || schedule == Schedule::long_groups,
                          List<Tensor<const Offset, 1>, bool>,
                          detail::conditional_t<schedule == Schedule::counted, List<Tensor<const i32, 1>>, List<>>>;

/// Zeroes the rows to which grouped_tiles() gives no tile. There is at least one offset.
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

/// Whether this thread may skip a tile's products, because its warpgroup has none of the rows that are stored. That
/// halves the time of a group's last tile if it is at most half full.
template <Layout layout, class Block>
TILE_INLINE bool has_no_rows(Block /*block*/, [[maybe_unused]] const auto& c_tile) {
  constexpr bool is_grouped = layout.schedule == Schedule::groups || layout.schedule == Schedule::long_groups;
  if constexpr (is_grouped && !layout.swapped && Block::computes && requires {
                  requires Block::Plan::warps >
                  4;
                })
    return static_cast<int>(Block::Plan::warp() / 4 * 64) >= c_tile.window.rows.end;
  return false;
}

/// Calls f(position, tile of c) for each of this block's tiles. A `count` may limit the matrices.
template <Layout layout, class C, class F, class... Count>
TILE_INLINE void for_each_tile(auto block, const C& c, F f, const Count&... count) {
  Index batches = c.batches();
  ((batches = detail::min<Index>(batches, count(0))), ...);
  for (const Position at : tiles(block, c.rows(), c.cols(), batches)) f(at, c.at(at));
}

/// Likewise for grouped GEMM. The groups are of rows, or of columns in a swapped kernel.
template <Layout layout, class C, class F, class Offset>
TILE_INLINE void for_each_tile(auto block, const C& c, F f, const Tensor<const Offset, 1>& offsets, bool zero_outside) {
  // A tile also loads lines of the next group, but its results for them are not stored.
  for (const auto [at, end] : grouped_tiles<layout.swapped>(block, offsets, c.rows(), c.cols()))
    f(at, c.slice(layout.swapped ? 2 : 1, 0, end).at(at));
  if (zero_outside) zero_outside_groups(block, layout.swapped ? transposed(c.tensor[0]) : c.tensor[0], offsets);
}

}  // namespace tilemint::kernels
