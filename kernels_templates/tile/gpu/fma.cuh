// Products on FMA instructions: of f32, which tensor cores cannot do exactly, and of f64.
//
// Every instruction that is not an FMA takes an FMA's turn, so the loop has few loads and next to no address
// arithmetic. And the register file gives two operands a cycle, so each FMA reuses a factor of the one before.
#pragma once

#include "tile/access.cuh"
#include "tile/gpu/common.cuh"
#include "tile/ptx/shared.cuh"

namespace tile::detail {

/// Column `eight` + k of a thread's row number `i` of a shared tile, where `eight` is a multiple of 8 and k is less.
/// The compiler cannot see through the swizzle, so this spells out which elements are a constant apart.
template <class Side, class Shared, class T = typename Shared::Element>
TILE_INLINE const T* factor_at(const Shared& tile, int i, int eight, int k) {
  using Layout = typename Shared::SharedLayout;
  constexpr int period = Shared::order == row_major ? 8 : Layout::panel_elements;
  const int offset = Side::padded ? 0 : Side::Axis::offset(i) / period * period;
  const u32 start = tile.address_of(Side::exists(i) ? Side::first() + (Side::Axis::offset(i) - offset) : 0, eight);
  const u32 constant = Shared::order == row_major ? Layout::offset(offset, k) : Layout::offset(k, offset);
  const u32 swizzled = constant % Layout::width / 16 * 16;
  return &shared_as<T>(start ^ swizzled) + (constant - swizzled) / sizeof(T);
}

/// Four columns, from `eight` + k on, of `count` of a thread's rows, from number `first` on.
template <class Side, class Shared, class T, int count>
TILE_INLINE void load_factors(T (&to)[count][4], const Shared& tile, int first, int eight, int k) {
  constexpr int run = Shared::order == column_major && !Side::padded ? Side::run : 1;
  TILE_UNROLL
  for (int i = 0; i < count; i += run) {
    if constexpr (Shared::order == row_major && sizeof(T) == 4) {
      // Free to reorder these loads, ptxas reorders the FMAs too, and reuses fewer factors.
      ptx::load_volatile(to[i], factor_at<Side>(tile, first + i, eight, k));
    } else {
      static_for<0, 4>([&](int n) {
        const auto across = *reinterpret_cast<const Vector<T, run>*>(factor_at<Side>(tile, first + i, eight, k + n));
        static_for<0, run>([&](int v) { to[i + v][n] = across.at[v]; });
      });
    }
  }
}

/// Both tiles have k as their columns. total(i, j) is the accumulator of row i of the first and row j of the second.
/// A thread holds all its factors of the second, and takes those of the first two rows at a time.
template <class Streamed, class Held, class First, class Second, class Total>
TILE_INLINE void add_outer_products(const First& first, const Second& second, Total total) {
  using T = typename First::Element;
  TILE_NO_UNROLL
  for (int eight = 0; eight < First::cols; eight += 8) {
    TILE_UNROLL
    for (int k = 0; k < 8; k += 4) {
      T held[Held::count][4];
      load_factors<Held>(held, second, 0, eight, k);
      TILE_UNROLL
      for (int pair = 0; pair < Streamed::count; pair += 2) {
        T streamed[2][4];
        load_factors<Streamed>(streamed, first, pair, eight, k);
        TILE_UNROLL
        for (int number = 0; number < 8 * Held::count; ++number) {
          const int n = number / (2 * Held::count);
          const int i = number / Held::count % 2;
          const int j = i == 0 ? number % Held::count : Held::count - 1 - number % Held::count;  // back and forth
          total(pair + i, j) = ::fma(streamed[i][n], held[j][n], total(pair + i, j));
        }
      }
    }
  }
}

template <bool add, class Acc, class Left, class Right>
TILE_INLINE void multiply_with_fma(Acc& acc, const Left& left, const Right& right) {
  using Rows = typename Acc::RowSide;
  using Cols = typename Acc::ColSide;
  auto& totals = acc.registers.at;
  if constexpr (!add) acc = Acc{};
  if constexpr (Rows::count >= Cols::count) {
    add_outer_products<Rows, Cols>(
        left, transposed(right), [&](int i, int j) -> auto& { return totals[i][j]; });
  } else {
    add_outer_products<Cols, Rows>(
        transposed(right), left, [&](int j, int i) -> auto& { return totals[i][j]; });
  }
}

}  // namespace tile::detail
