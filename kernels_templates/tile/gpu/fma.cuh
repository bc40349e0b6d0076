// Products of f32, which tensor cores cannot do exactly.
#pragma once

#include "tile/access.cuh"
#include "tile/gpu/common.cuh"

namespace tile::detail {

/// Columns k, ..., k + 3 of one row of a shared tile.
template <class Shared>
TILE_INLINE Vector<float, 4> four_along_k(const Shared& tile, int row, int k) {
  if constexpr (Shared::order == row_major) {
    return shared_as<Vector<float, 4>>(tile.address_of(row, k));
  } else {
    return {tile.element(row, k), tile.element(row, k + 1), tile.element(row, k + 2), tile.element(row, k + 3)};
  }
}

template <bool add, class Sum, class Left, class Right>
TILE_INLINE void multiply_exactly(Sum& sum, const Left& left, const Right& right) {
  using Rows = typename Sum::RowSide;
  using Cols = typename Sum::ColSide;
  if constexpr (!add) sum = Sum{};
  // The swizzle repeats every 8 lines, so within 8 of k the addresses differ by constants.
  _Pragma("unroll 2") for (int k = 0; k < Right::rows; k += 4) {
    Vector<float, 4> a[Rows::count];
    TILE_UNROLL
    for (int i = 0; i < Rows::count; ++i) a[i] = four_along_k(left, Rows::coordinate(i), k);
    TILE_UNROLL
    for (int j = 0; j < Cols::count; ++j) {
      const Vector<float, 4> b = four_along_k(transposed(right), Cols::exists(j) ? Cols::coordinate(j) : 0, k);
      TILE_UNROLL
      for (int n = 0; n < 4 * Rows::count; ++n) {
        float& total = sum.registers.at[n % Rows::count][j];
        total = fmaf(a[n % Rows::count].at[n / Rows::count], b.at[n / Rows::count], total);
      }
    }
  }
}

}  // namespace tile::detail
