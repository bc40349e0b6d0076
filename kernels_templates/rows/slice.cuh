// Which columns of which rows a block takes, and how it loads and stores them.
#pragma once

#include "rows/config.cuh"
#include "tile/tile.cuh"

namespace tilemint::kernels {

using namespace tile;

/// What the language asks of a kernel.
template <RowTiling tiling>
struct RowTraits {
  static constexpr Shape shape{tiling.rows, tiling.cols};
  static constexpr int warps = tiling.warps;
  static constexpr int resident_blocks = tiling.resident;
  static constexpr bool splits = tiling.splits;
  static constexpr Alignment alignment = tiling.unaligned ? Alignment::seldom : Alignment::always;
  static_assert(!tiling.repeats || (tiling.rows == 1 && !tiling.loops));
};

/// The rows at which this block starts. A persistent kernel goes on to every `stride`-th row, and those must all be
/// equally aligned in `out`.
template <RowTiling tiling>
TILE_INLINE auto first_rows(auto block, auto out, Index stride) {
  return tiles(block, tiling.repeats ? stride : out.rows(), 1, out.batches());
}

/// One block's columns of a row. The other blocks of its cluster have the rest.
template <RowTiling tiling>
struct RowSlice {
  Steps cols;
  Position first;

  TILE_INLINE RowSlice(auto block, auto out, Position row)
      : cols(part_of(block, steps(tiling.unaligned && tiling.rows == 1 ? -misalignment(out.at(row)) : 0, out.cols(),
                                  tiling.cols))),
        first{row.batch, row.row, cols[0]} {}

  /// A function from a Position in the slice to its tile of a weight or a bias. A persistent kernel loads that once.
  TILE_INLINE auto broadcast(auto block, auto vector, f32 fill) const {
    const auto fetch = [=](Position at) { return load<1, 0>(block, vector.at(at.col), fill); };
    if constexpr (tiling.repeats) {
      return [packed = Packed(fetch(first))](Position /*at*/) { return packed.tile(); };
    } else {
      return fetch;
    }
  }
};

/// The slice of one row of x and of out. It has one tile, unless the kernel loops.
template <RowTiling tiling, class Block, class T, class Out>
struct SingleRow {
  const RowSlice<tiling>& slice;
  Tensor<const T, 3> x;
  Tensor<Out, 3> out;
  Index ahead;
  f32 fill;
  Window<Out> to{};

  TILE_INLINE int tiles() const { return slice.cols.count; }
  TILE_INLINE Position at(int i = 0) const { return {slice.first.batch, slice.first.row, slice.cols[i]}; }

  /// Blocks that share a row wait for one another. To keep the memory busy meanwhile, they prefetch x so many rows
  /// `ahead`; or if they loop, so many tiles.
  TILE_INLINE auto load(int i = 0) const {
    const auto values = tile::load(Block{}, x.at(at(i)), fill);
    const Position first = slice.first;
    const Position later = tiling.loops ? at(i + ahead) : Position{first.batch, first.row + ahead, first.col};
    if (ahead > 0 && (tiling.loops ? i + ahead < tiles() : tiling.splits)) prefetch(Block{}, x.at(later));
    return values;
  }

  /// Reduces across the cluster. The result's address is made first, so that it is ready when the others have answered.
  TILE_INLINE auto reduce(const auto& column, auto f) {
    if constexpr (!tiling.loops) to = out.at(slice.first);
    return across_parts(column, f);
  }

  /// Loads a tile for the second pass.
  TILE_INLINE auto reload(int i) {
    to = out.at(at(i));
    return tile::load(Block{}, x.at(at(i)), fill);
  }

  /// Stores the result for the tile that was loaded last.
  TILE_INLINE void store(const auto& result) const { tile::store(to, result); }
};

/// A window that starts at row 0, moved to one row.
TILE_INLINE auto in_row(auto window, Index row) {
  window.corner += row * window.row_stride;
  window.rows = {0, 1};
  return window;
}

/// Like a SingleRow, in a persistent kernel, which has loaded the row's one tile already.
template <RowTiling tiling, class Values, class Out>
struct PreloadedRow {
  Position position;
  Values values;
  const Window<Out>& to;  ///< At row 0.

  TILE_INLINE Position at() const { return position; }
  TILE_INLINE const Values& load() const { return values; }
  TILE_INLINE static auto reduce(const auto& column, auto f) { return across_parts(column, f); }

  TILE_INLINE void store(const auto& given) const {
    const auto result = cast<Out>(given);
    if (tiling.unaligned && to.col_stride == 1) {
      Packed(result).store(in_row(to, position.row));
    } else {
      tile::store(in_row(to, position.row), result);
    }
  }
};

/// Calls body(row) for the slice's row. Beyond its ends, it loads `fill`.
template <RowTiling tiling, class Block, class T, class Out>
TILE_INLINE void for_each_row(Block /*block*/, const RowSlice<tiling>& slice, Tensor<const T, 3> x, Tensor<Out, 3> out,
                              Index /*stride*/, Index ahead, f32 fill, auto body) requires(!tiling.repeats) {
  body(SingleRow<tiling, Block, T, Out>{slice, x, out, ahead, fill});
}

/// A persistent kernel goes on to every `stride`-th row. The loop is double-buffered: the next row is on its way to
/// registers, and the one after it to L2. At the end, those are the first two of the block that is so many `ahead`.
template <RowTiling tiling, class Block, class T, class Out>
TILE_INLINE void for_each_row(Block block, const RowSlice<tiling>& slice, Tensor<const T, 3> x, Tensor<Out, 3> out,
                              Index stride, Index ahead, f32 fill, auto body) requires(tiling.repeats) {
  using Values = Tile<Block, T, 1, tiling.cols>;
  Position at = slice.first;
  Window<const T> from = x.at(at.batch, 0, at.col);
  Window<Out> to = out.at(at.batch, 0, at.col);
  to.cols = from.cols = {from.cols.begin, tile::min(from.cols.end, tiling.cols)};  // so that they share registers
  // To read a vector that an edge cuts element by element would wait for every load. Between dense rows, it is read
  // whole.
  const bool is_dense = from.col_stride == 1 && from.row_stride == x.cols() && x.cols() >= 16;
  const auto fetch = [&](Index row) {
    if (tiling.unaligned && is_dense && misalignment(in_row(from, row)) == 0 && row > 0 && row + 1 < x.rows())
      return Packed<Values>(in_row(from, row), cast<T>(fill));
    return Packed<Values>(load(block, in_row(from, row), fill));
  };
  auto next = fetch(at.row);
  Index successor = at.row + ahead;
  TILE_NO_UNROLL
  for (; at.row < x.rows(); at.row += stride) {
    auto current = next;
    if (at.row + stride < x.rows()) next = fetch(at.row + stride);
    Index later = at.row + 2 * stride;
    if (later >= x.rows()) {
      later = successor;
      successor += stride;
    }
    if (later < x.rows()) prefetch(block, in_row(from, later));
    if constexpr (tiling.unaligned) current.trim(from, cast<T>(fill));
    body(PreloadedRow<tiling, Values, Out>{at, current.tile(), to});
  }
}

}  // namespace tilemint::kernels
