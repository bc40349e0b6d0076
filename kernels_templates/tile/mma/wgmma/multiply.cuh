// Products on wgmma.
#pragma once

#include "tile/gpu/fma.cuh"
#include "tile/gpu/fragments.cuh"
#include "tile/load/tma/pipeline.cuh"
#include "tile/ptx/wgmma.cuh"

namespace tile::lowering {

/// The wgmma matrix descriptor for 32 bytes of k of a shared tile, from row or column `first` of the product.
/// Bits 0-13 hold the address, 16-29 the distance between panels and 32-45 that between groups of 8 lines, all in
/// units of 16 bytes; bits 62-63 name the swizzle.
template <class SharedLayout, bool contiguous_in_k, bool within_panel = false>
TILE_INLINE u64 descriptor(u32 address, u32 first, int step) {
  constexpr int width = SharedLayout::width;
  constexpr u64 swizzle = width == 128 ? 1 : width == 64 ? 2 : 3;
  constexpr u64 high = swizzle << 62 | u64{8 * width / 16} << 32;
  const u32 base = (address & 0x3FFFF) / 16;
  if constexpr (contiguous_in_k) {
    return high |
           (base + first * (width / 16) + (step * 32 / width * SharedLayout::panel_bytes + step * 32 % width) / 16);
  } else {
    constexpr u32 panel = SharedLayout::panel_bytes / 16;
    const u32 within = within_panel ? first % SharedLayout::panel_elements / 8 : 0;
    return high | (base + first / SharedLayout::panel_elements * panel + within + step * width + (panel << 16));
  }
}

/// Where a warpgroup's products lie in an accumulator. It has 64 rows of each block of them, and `own` columns.
template <class Acc>
struct Share {
  using Rows = typename Acc::RowSide;
  using Cols = typename Acc::ColSide::Axis;
  static constexpr int blocks = Rows::count / 2;
  static constexpr int own = Acc::cols / Cols::warps;
  /// So many of those columns are neighbours.
  static constexpr int width = Cols::warps > 1 ? Cols::warp_span : own;

  /// A warpgroup beyond the last row repeats it, since a branch would make ptxas wait for each wgmma.
  TILE_INLINE static u32 row(int block, u32 warpgroup) {
    const u32 first = block * Rows::Axis::span + (Cols::warps > 1 ? 0 : 64 * warpgroup);
    return Rows::padded ? detail::min<u32>(first, Acc::rows - 64) : first;
  }
  TILE_INLINE static u32 col(int own_col, u32 warpgroup) {
    return Cols::offset(own_col / 4) + (Cols::warps > 1 ? warpgroup * width : 0);
  }
};

template <class Acc>
TILE_INLINE void fence_operand(Acc& acc) {
  each_register<Acc>([&](int i, int j) { ptx::fence_operand(acc.registers.at[i][j]); });
}

/// A left operand in registers, as the tensor cores read it.
template <class ATile, class T = typename ATile::Element>
struct Fragments {
  static constexpr int blocks = ATile::RowSide::count / 2;
  static constexpr int steps = ATile::cols / 16;
  u32 words[blocks][steps][4];

  TILE_INLINE explicit Fragments(const ATile& tile) {
    TILE_UNROLL
    for (int i = 0; i < blocks * steps; ++i) {
      pack_fragment<T>(words[i / steps][i % steps], tile, i / steps, i % steps);
      TILE_UNROLL
      for (u32& word : words[i / steps][i % steps]) detail::fence_operand(word);
    }
  }
};

/// The same for a shared tile that wgmma cannot read itself.
template <class Shared, class Acc>
struct TransposedFragments {
  static constexpr int blocks = Acc::RowSide::count / 2;
  static constexpr int steps = Shared::cols / 8;
  u32 words[blocks][steps][4];

  TILE_INLINE explicit TransposedFragments(const Shared& tile) {
    TILE_UNROLL
    for (int i = 0; i < blocks * steps; ++i)
      load_transposed_fragment(words[i / steps][i % steps], tile, fragment_row<Acc>(i / steps), i % steps);
    TILE_UNROLL
    for (int i = 0; i < blocks * steps * 4; ++i) detail::fence_operand(words[i / 4 / steps][i / 4 % steps][i % 4]);
  }
};

/// A shared tile as it is, or fragments in registers.
template <class Acc, class Left>
TILE_INLINE auto left_operand(const Left& left) {
  using Element = typename Left::Element;
  if constexpr (is_tile<Left>) {
    return Fragments<Left>(left);
  } else if constexpr (is_transposed_tf32<Left>) {
    return TransposedFragments<Left, Acc>(left);
  } else {
    return SharedTile<typename Left::Block, Element, Left::rows, Left::cols, Left::order, Left::pitch>{left.address};
  }
}

/// Starts acc += left * right, or acc = left * right, as one commit group. `left` is from left_operand().
template <bool add, class Acc, class Left, class Right>
TILE_INLINE void issue_wgmma(Acc& acc, const Left& left, const Right& right, u32 warpgroup) {
  using T = typename Right::Element;
  using Own = Share<Acc>;
  using Product = ptx::Wgmma<Own::width>;
  constexpr int pieces = Own::own / Own::width;
  constexpr bool right_along_k = Right::order == column_major;

  ptx::wgmma_fence();
  TILE_UNROLL
  for (int number = 0; number < k_slices<Right> * pieces; ++number) {
    const int step = number / pieces;
    const int col = number % pieces * Own::width;
    const u64 b = descriptor<typename Right::SharedLayout, right_along_k, (Own::width < 64)>(
        right.address, Own::col(col, warpgroup), step);
    TILE_UNROLL
    for (int block = 0; block < Own::blocks; ++block) {
      auto* const top = acc.registers.at[2 * block] + col / 4;
      auto* const bottom = acc.registers.at[2 * block + 1] + col / 4;
      if constexpr (!is_shared_tile<Left>) {
        using Form = ptx::WgmmaForm<T, T, false, !right_along_k>;
        Product::template issue<Form>(top, bottom, left.words[block][step], b, add || step > 0);
      } else {
        constexpr bool left_along_k = Left::order == row_major;
        using Form = ptx::WgmmaForm<typename Left::Element, T, !left_along_k, !right_along_k>;
        const u64 a =
            descriptor<typename Left::SharedLayout, left_along_k>(left.address, Own::row(block, warpgroup), step);
        Product::template issue<Form>(top, bottom, a, b, add || step > 0);
      }
    }
  }
  ptx::wgmma_commit();
}

/// wgmma takes neither of these.
template <class T>
inline constexpr bool uses_fma = is_same_v<T, f32> || is_same_v<T, f64>;

template <bool add, class Acc, class Left, class Right>
TILE_INLINE void multiply(Acc& acc, const Left& left, const Right& right) {
  if constexpr (uses_fma<typename Right::Element>) {
    multiply_with_fma<add>(acc, left, right);
  } else {
    if constexpr (add) fence_operand(acc);
    issue_wgmma<add>(acc, left_operand<Acc>(left), right, Acc::Block::Plan::warp() / 4);
    ptx::wgmma_wait<0>();
    fence_operand(acc);
  }
}

template <class Left, class Right, class Acc, class ARing, class LoadsOf>
TILE_INLINE void accumulate(Acc& acc, ARing& ring, int count, LoadsOf loads_of) {
  using Block = typename Acc::Block;
  if constexpr (!Block::computes || ARing::template stages<Block> == 1 || uses_fma<typename Right::Element> ||
                is_transposed_tf32<Left>) {
    for_each<Block>(ring, count, loads_of, [&](int, const Left& left, const auto& right, const auto&...) {
      if constexpr (Block::computes) multiply<true>(acc, left, Right{right.address});
    });
  } else {
    const u32 warpgroup = Block::Plan::warp() / 4;
    int previous = 0;
    fence_operand(acc);
    take_turn<Block>(ring, count);
    TILE_NO_UNROLL
    for (int number = 0; number < count; ++number) {
      const int stage = acquire<Block>(ring, loads_of(number));
      const u32 address = ring.address(stage);
      issue_wgmma<true>(acc, Left{address}, Right{address + ARing::template tile_offset<1>}, warpgroup);
      ptx::wgmma_wait<1>();
      if (number > 0) release_after_wgmma<Block>(ring, previous);
      previous = stage;
    }
    pass_turn<Block>();
    ptx::wgmma_wait<0>();
    fence_operand(acc);
    if (count > 0) release_after_wgmma<Block>(ring, previous);
  }
}

}  // namespace tile::lowering
