// The tile scheduler of grouped GEMM: for groups of rows or columns whose offsets only the device knows.
#pragma once

#include "tile/schedule.cuh"

namespace tile {

/// `at.batch` is the tile's group, and `end` the first row, or column, of the next.
struct GroupTile {
  Position at;
  Index end;
};

namespace detail {

/// Tiles are numbered group after group. A block's numbers only grow, so it passes each offset once.
template <class Block, class Offset, bool of_columns>
struct GroupedScheduler {
  using Tiles = TileScheduler<Block>;
  static constexpr int members = Tiles::down * Tiles::across;
  static constexpr u32 unit = of_columns ? Tiles::width : Tiles::height;

  Tensor<const Offset, 1> offsets;
  int length;
  u32 others;      ///< Tiles along the dimension that has no groups.
  u32 number = 0;  ///< Within the group.
  int group = -1;
  int first = 0;
  int last = 0;
  int upcoming = 0;  ///< The next group's end, read one group ahead.

  TILE_INLINE int groups() const { return static_cast<int>(offsets.cols()) - 1; }
  TILE_INLINE u32 own() const { return ceil_div(static_cast<u32>(last - first), unit); }
  TILE_INLINE int offset(int i) const {
    return static_cast<int>(clamp<Offset>(offsets.data[min(i, groups()) * offsets.strides[0]], 0, length));
  }

  TILE_INLINE void seek() {
    TILE_NO_UNROLL
    while (number >= own() * others && ++group < groups()) {
      number -= own() * others;
      first = last;
      last = max(upcoming, first);
      upcoming = offset(group + 2);
    }
  }

  TILE_INLINE GroupedScheduler begin() const {
    GroupedScheduler start{offsets, length, others, first_tile<Block>(members)};
    if (groups() <= 0) return start;
    start.first = start.last = offset(0);
    start.upcoming = offset(1);
    start.seek();
    return start;
  }
  TILE_INLINE u32 end() const { return max(groups(), 0); }
  TILE_INLINE bool operator!=(u32 end) const { return static_cast<u32>(group) < end; }
  TILE_INLINE void operator++() {
    number += tile_stride<Block>(members);
    seek();
  }

  TILE_INLINE GroupTile operator*() const {
    const Position at = Tiles{1, of_columns ? others : own(), of_columns ? own() : others}[number];
    const auto start = static_cast<u32>(first);  // so that the compiler leaves out the code for negative corners
    return {{group, at.row + (of_columns ? 0 : start), at.col + (of_columns ? start : 0)}, last};
  }
};

}  // namespace detail

/// Like tiles() for a matrix of rows x cols, whose rows [offsets[g], offsets[g + 1]) are group g; or its columns. No
/// tile starts in two groups. An offset is cut to the matrix, and one that is less than the one before counts as that.
template <bool of_columns = false, class Block, class Given>
TILE_INLINE auto grouped_tiles(Block /*block*/, Tensor<Given, 1> offsets, Index rows, Index cols) {
  using Offset = detail::remove_cvref_t<Given>;
  static_assert(detail::is_same_v<Offset, i32> || detail::is_same_v<Offset, i64>, "offsets are i32 or i64");
  using Tiles = detail::TileScheduler<Block>;
  return detail::GroupedScheduler<Block, Offset, of_columns>{
      offsets, static_cast<int>(of_columns ? cols : rows),
      of_columns ? detail::count_of(rows, Tiles::height) : detail::count_of(cols, Tiles::width)};
}

/// Zeroes the rows to which grouped_tiles() gives no tile.
///
/// Blocks take rows in turn, and the first warpgroup shares a row. Storing tiles instead would share addresses with the
/// epilogue, which then stay in registers that the main loop needs.
template <class Block, class T, class Given>
TILE_INLINE void zero_outside_groups(Block /*block*/, const Tensor<T>& out, const Tensor<Given, 1>& offsets) {
  using Offset = detail::remove_cvref_t<Given>;
  if (offsets.cols() == 0) return;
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

}  // namespace tile
