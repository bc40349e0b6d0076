// Products on ldmatrix and mma.sync.
#pragma once

#include "tile/gpu/fma.cuh"
#include "tile/gpu/fragments.cuh"
#include "tile/ptx/mma.cuh"

namespace tile::lowering {

using namespace detail;

/// A warp's share of both operands for one slice of k, 32 bytes deep, in blocks of 16 rows or columns.
template <class Acc>
struct Fragments {
  static constexpr int down = Acc::RowSide::count / 2;
  static constexpr int across = Acc::ColSide::count / 4;

  u32 left[down][4];
  u32 right[across][4];

  template <class Left, class Right>
  TILE_INLINE void load(const Left& a, const Right& b, int step) {
    TILE_UNROLL
    for (int i = 0; i < down; ++i) {
      if constexpr (is_tile<Left>) {
        pack_fragment<typename Left::Element>(left[i], a, i, step);
      } else {
        load_block<true>(left[i], a, fragment_row<Acc>(i), step);
      }
    }
    TILE_UNROLL
    for (int j = 0; j < across; ++j) load_block<false>(right[j], transposed(b), fragment_col<Acc>(j), step);
  }

  template <class Left, class Right>
  TILE_INLINE void add_product(Acc& acc) const {
    TILE_UNROLL
    for (int j = 0; j < 2 * across; ++j) {
      TILE_UNROLL
      for (int pass = 0; pass < down; ++pass) {
        const int i = j % 2 == 0 ? pass : down - 1 - pass;  // each product shares an operand with the one before
        ptx::mma<typename Left::Element, typename Right::Element>(&acc.registers.at[2 * i][2 * j],
                                                                  &acc.registers.at[2 * i + 1][2 * j], left[i],
                                                                  right[j / 2][j % 2 * 2], right[j / 2][j % 2 * 2 + 1]);
      }
    }
  }

 private:
  static constexpr bool has_whole_rows = Acc::ColSide::Axis::warps == 1;

  /// The address of a lane's own line and element in the block that starts at `line` and `element`. A warp with whole
  /// rows has many blocks. The swizzle is an exclusive or, so in this form a few registers serve for all of them.
  template <class Shared>
  TILE_INLINE static u32 moved(const Shared& tile, int line, int element, int own_line, int own_element) {
    using Layout = typename Shared::SharedLayout;
    const u32 byte = element * Layout::element_bytes;
    return tile.address + (Layout::offset(own_line, own_element) ^ byte % Layout::width) +
           (byte / Layout::width * Layout::panel_bytes + line * Layout::width);
  }

  /// Loads the four quarters of the block at a row and a slice, going down first or along k first.
  template <bool down_first, class Shared>
  TILE_INLINE static void load_block(u32 (&to)[4], const Shared& tile, int row, int slice) {
    constexpr int quarter_depth = 16 / sizeof(typename Shared::Element);
    const int k = 2 * quarter_depth * slice;
    const int lane = threadIdx.x % 32;
    const int lower = (down_first ? lane / 8 % 2 : lane / 16) * 8;
    const int deeper = (down_first ? lane / 16 : lane / 8 % 2) * quarter_depth;
    if constexpr (is_same_v<typename Shared::Element, f64>) {
      // Any order of k serves. In this one the lanes meet in no bank, whichever way the tile lies.
      const int own = slice / 4 * 16 + (lane & 1 | (lane ^ slice) % 4 * 2 | (lane & 2) * 4);
      static_for<0, 2>([&](int half) {
        const f64 value = tile.element(row + 8 * half + lane / 4, own);
        to[2 * half] = __double2loint(value);
        to[2 * half + 1] = __double2hiint(value);
      });
    } else if constexpr (is_transposed_tf32<Shared>) {
      load_transposed_fragment(to, tile, row, slice);
    } else if constexpr (Shared::order == row_major) {
      ptx::ldmatrix(to, has_whole_rows ? moved(tile, row, k, lower + lane % 8, deeper)
                                       : tile.address_of(row + lower + lane % 8, k + deeper));
    } else {
      ptx::ldmatrix_trans(to, has_whole_rows ? moved(tile, k, row, deeper + lane % 8, lower)
                                             : tile.address_of(row + lower, k + deeper + lane % 8));
    }
    // The tensor cores would truncate, not round. TMA has rounded already.
    if constexpr (is_same_v<typename Shared::Element, tf32> && !TILE_HAS_TMA) {
      TILE_UNROLL
      for (u32& word : to) word = convert::to_tf32(bit_cast<float>(word));
    }
  }
};

template <class Acc, class Left, class Right>
TILE_INLINE void add_slices(Acc& acc, const Left& left, const Right& right, int first, int end) {
  TILE_UNROLL
  for (int slice = first; slice < end; ++slice) {
    Fragments<Acc> fragments;
    fragments.load(left, right, slice);
    fragments.template add_product<Left, Right>(acc);
  }
}

template <bool add, class Acc, class Left, class Right>
TILE_INLINE void multiply(Acc& acc, const Left& left, const Right& right) {
  if constexpr (is_same_v<typename Right::Element, float>) {
    multiply_with_fma<add>(acc, left, right);
  } else {
    if constexpr (!add) acc = Acc{};
    add_slices(acc, left, right, 0, k_slices<Right>);
  }
}

}  // namespace tile::lowering
