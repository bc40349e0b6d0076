// Products on FMA instructions: of f32, which tensor cores cannot do exactly, and of f64.
#pragma once

#include "tile/access.cuh"
#include "tile/gpu/common.cuh"

namespace tile::detail {

/// Columns k, ..., k + 3 of one row of a shared tile.
template <class Shared, class T = typename Shared::Element>
TILE_INLINE Vector<T, 4> four_along_k(const Shared& tile, int row, int k) {
  if constexpr (Shared::order == row_major && sizeof(T) == 4) {
    return shared_as<Vector<T, 4>>(tile.address_of(row, k));
  } else {
    return {tile.element(row, k), tile.element(row, k + 1), tile.element(row, k + 2), tile.element(row, k + 3)};
  }
}

template <bool add, class Acc, class Left, class Right>
TILE_INLINE void multiply_with_fma(Acc& acc, const Left& left, const Right& right) {
  using T = typename Acc::Element;
  using Rows = typename Acc::RowSide;
  using Cols = typename Acc::ColSide;
  if constexpr (!add) acc = Acc{};
  // The swizzle repeats every 8 lines, so within 8 of k the addresses differ by constants.
  _Pragma("unroll 2") for (int k = 0; k < Right::rows; k += 4) {
    Vector<T, 4> a[Rows::count];
    TILE_UNROLL
    for (int i = 0; i < Rows::count; ++i) a[i] = four_along_k(left, Rows::coordinate(i), k);
    TILE_UNROLL
    for (int j = 0; j < Cols::count; ++j) {
      const Vector<T, 4> b = four_along_k(transposed(right), Cols::exists(j) ? Cols::coordinate(j) : 0, k);
      TILE_UNROLL
      for (int n = 0; n < 4 * Rows::count; ++n) {
        T& total = acc.registers.at[n % Rows::count][j];
        total = ::fma(a[n % Rows::count].at[n / Rows::count], b.at[n / Rows::count], total);
      }
    }
  }
}

}  // namespace tile::detail
