// How a block reads its share of a row, learns the row's total, and writes that share.
#pragma once

#include "rows/config.cuh"
#include "tile/packed.cuh"
#include "tile/tile.cuh"

namespace tilemint::kernels {

using namespace tile;

/// A tile of a row, a column that sums it up, and whatever else its writing needs.
template <class Values, class Summary, class More = int>
struct Piece {
  Values values;
  Summary summary;
  More more = {};
};
template <class... Members>
Piece(Members...) -> Piece<Members...>;

template <RowTiling tiling>
struct RowKernel {
  static constexpr Shape shape{tiling.rows, tiling.cols};
  static constexpr int warps = tiling.warps;
  static constexpr int resident_blocks = tiling.resident;
  static constexpr bool splits = tiling.splits;
  static constexpr Alignment alignment = tiling.unaligned ? Alignment::seldom : Alignment::always;
  static_assert(!tiling.repeats || (tiling.rows == 1 && !tiling.loops));

  /// One block's columns of a row, and where they start.
  struct Share {
    Position first;
    Steps cols;
  };

  /// A kernel that repeats takes every `stride`-th row. Those must all be equally aligned in `out`.
  TILE_INLINE static auto rows_of(auto block, auto out, Index stride) {
    return tiles(block, tiling.repeats ? stride : out.rows(), 1, out.batches());
  }

  TILE_INLINE static Share share_of(auto block, auto out, Position row) {
    const Index first = tiling.unaligned && tiling.rows == 1 ? -misalignment(out.at(row)) : 0;
    const Steps cols = part_of(block, steps(first, out.cols(), tiling.cols));
    return {{row.batch, row.row, cols[0]}, cols};
  }

  /// A function from a Position in the share to its columns of a tensor that all rows have in common.
  TILE_INLINE static auto common(auto block, const Share& share, auto tensor, f32 fill) {
    const auto fetch = [=](Position at) { return load<1, 0>(block, tensor.at(at.col), fill); };
    if constexpr (tiling.repeats) {
      return [kept = detail::Packed(fetch(share.first))](Position /*at*/) { return kept.tile(); };
    } else {
      return fetch;
    }
  }

  /// read(at, tile of x) gives a Piece, merge() joins two summaries, and finish(at, piece, total) gives a tile of out.
  /// Blocks that share a row wait for one another. To keep the memory busy meanwhile, they prefetch x so many rows
  /// `ahead`; or if they loop, so many steps.
  template <class Out, class T>
  TILE_INLINE static void pass_twice(auto block, Tensor<Out, 3> out, Tensor<const T, 3> x, Index stride, Index ahead,
                                     const Share& share, auto read, auto merge, auto finish, f32 fill = 0) {
    const Position at = share.first;
    const auto step = [&](int i) { return Position{at.batch, at.row, share.cols[i]}; };
    const auto piece_at = [&](int i, bool prefetches) {
      const auto values = load(block, x.at(step(i)), fill);
      const Position later = tiling.loops ? step(i + ahead) : Position{at.batch, at.row + ahead, at.col};
      if (prefetches && ahead > 0 && (tiling.loops ? i + ahead < share.cols.count : splits))
        prefetch(block, x.at(later));
      return read(step(i), values);
    };
    if constexpr (tiling.repeats) {
      each_row(block, out, x, stride, ahead, at, fill, [&](Position row, const auto& values) {
        const auto piece = read(row, values);
        return finish(row, piece, across_parts(piece.summary, merge));
      });
    } else if constexpr (tiling.loops) {
      auto total = piece_at(0, true).summary;
      for (int i = 1; i < share.cols.count; ++i) total = map(merge, total, piece_at(i, true).summary);
      total = across_parts(total, merge);
      // The last are likeliest to be in L2.
      for (int i = share.cols.count; i-- > 0;) store(out.at(step(i)), finish(step(i), piece_at(i, false), total));
    } else {
      const auto piece = piece_at(0, true);
      store(out.at(at), finish(at, piece, across_parts(piece.summary, merge)));
    }
  }

 private:
  /// Stores f(at, tile of x) for each row. The next row's loads are under way meanwhile, and the one after it comes to
  /// L2; at the end, the first two of the block that is so many `ahead`.
  template <class Out, class T>
  TILE_INLINE static void each_row(auto block, Tensor<Out, 3> out, Tensor<const T, 3> x, Index stride, Index ahead,
                                   Position at, f32 fill, auto f) {
    using Packed = detail::Packed<decltype(load(block, x.at(at)))>;
    const auto in_row = [&](auto window, Index row) {
      window.corner += row * window.row_stride;
      window.rows = {0, 1};
      return window;
    };
    const Window<const T> from = x.at(at.batch, 0, at.col);
    const Window<Out> to = out.at(at.batch, 0, at.col);
    const Bounds cols{from.cols.begin, detail::min(from.cols.end, tiling.cols)};
    const auto address = [](auto window) {
      return reinterpret_cast<u64>(window.data) + window.corner * sizeof *window.data;
    };
    // To read a run that an edge cuts element by element would wait for every load. Between dense rows, it is read
    // whole.
    const bool is_dense = from.col_stride == 1 && from.row_stride == x.cols() && x.cols() >= 16;
    const auto fetch = [&](Index row) {
      const u64 corner = address(in_row(from, row));
      if (tiling.unaligned && is_dense && corner % 16 == 0 && row > 0 && row + 1 < x.rows())
        return Packed(corner, cols, detail::convert_to<T>(fill));
      return Packed(load(block, in_row(from, row), fill));
    };
    Packed next = fetch(at.row);
    Index successor = at.row + ahead;
    TILE_NO_UNROLL
    for (; at.row < x.rows(); at.row += stride) {
      Packed own = next;
      if (at.row + stride < x.rows()) next = fetch(at.row + stride);
      Index later = at.row + 2 * stride;
      if (later >= x.rows()) {
        later = successor;
        successor += stride;
      }
      if (later < x.rows()) prefetch(block, in_row(from, later));
      if constexpr (tiling.unaligned) own.trim(cols, detail::convert_to<T>(fill));
      const auto result = cast<Out>(f(at, own.tile()));
      if (tiling.unaligned && to.col_stride == 1) {
        detail::Packed(result).store(address(in_row(to, at.row)), cols);
      } else {
        store(in_row(to, at.row), result);
      }
    }
  }
};

}  // namespace tilemint::kernels
