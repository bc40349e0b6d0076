// The 16 rows that a warp holds in a triangular solve or a Cholesky factorization, as the accumulators of mma. They are
// finished eight columns at a time, and the later tiles then move up by one, so that the loop needs no unrolling.
#pragma once

#include "linalg/config.cuh"
#include "threads/collectives.cuh"

namespace tilemint::kernels {

/// Element `e` of a tile is in row lane / 4 + e / 2 * 8 of the strip, and column own_col() + e % 2 of the tile.
template <class T>
struct Strip {
  static constexpr int tiles = leaf_order / 8;

  T at[tiles][4] = {};
  T* addresses[4];  ///< Of the first tile's elements.
  int counts[4];    ///< Of the tiles that have each of them.
  Index tile_stride;

  TILE_INLINE static int own_col() { return lane_index() % 4 * 2; }
  /// Column j of the first tile, from the lane of these four that holds it.
  TILE_INLINE static T from_column(T element, int j) { return shuffle(element, lane_index() / 4 * 4 + j / 2); }

  /// cols_of(row) gives the elements that a row of the strip has.
  template <class ColsOf>
  TILE_INLINE Strip(T* corner, Index row_stride, Index col_stride, ColsOf cols_of) : tile_stride(8 * col_stride) {
    TILE_UNROLL
    for (int e = 0; e < 4; ++e) {
      const int row = lane_index() / 4 + e / 2 * 8;
      const T* element = addresses[e] = corner + (row * row_stride + (own_col() + e % 2) * col_stride);
      counts[e] = (cols_of(row) - own_col() - e % 2 + 7) / 8;
      TILE_UNROLL
      for (int i = 0; i < tiles; ++i, element += tile_stride) {
        if (i < counts[e]) at[i][e] = *element;
      }
    }
  }

  /// Writes the results for the first tile.
  TILE_INLINE void store(const T (&results)[4]) {
    TILE_UNROLL
    for (int e = 0; e < 4; ++e) {
      if (counts[e]-- > 0) *addresses[e] = results[e];
      addresses[e] += tile_stride;
    }
  }

  /// Tile i, from 1 to `last`, loses results * factors[i]^T, and moves up. The factors are row-major tiles of 8 x 8 in
  /// shared memory. `columns` are the results again, with all eight of both rows in each lane.
  TILE_INLINE void update(const T (&results)[4], const T (&columns)[8][2], const T* factors, int last) {
    const T negated[] = {-results[0], -results[1], -results[2], -results[3]};
    TILE_UNROLL
    for (int i = 1; i < tiles; ++i) {
      if (i % 4 == 1 && i > last) break;
      const T* const tile = factors + 64 * detail::min(i, last);
      if constexpr (sizeof(T) == 8) {
        multiply_add_16x8x8(at[i - 1], negated, reinterpret_cast<const Vector<T, 2>*>(tile)[lane_index()].at, at[i]);
      } else {
        const auto rows = *reinterpret_cast<const Vector<T, 16>*>(tile + 8 * own_col());
        TILE_UNROLL
        for (int e = 0; e < 4; ++e) {
          at[i - 1][e] = at[i][e];
          TILE_UNROLL
          for (int j = 0; j < 8; ++j) at[i - 1][e] = ::fma(-rows.at[e % 2 * 8 + j], columns[j][e / 2], at[i - 1][e]);
        }
      }
    }
  }
};

}  // namespace tilemint::kernels
