// Tiles as the tensor cores hold them: in fragments of 16 x 16, of which a warp has each in four words.
#pragma once

#include "tile/gpu/common.cuh"
#include "tile/ptx/shared.cuh"

namespace tile::detail {

/// The corner of this warp's fragment number i down a tile, or j across it. One in the padding is the tile's last.
template <class ATile, class Side = typename ATile::RowSide>
TILE_INLINE int fragment_row(int i) {
  const int row = i * Side::Axis::span + 16 * Side::Axis::warp();
  return Side::padded ? min(row, ATile::rows - 16) : row;
}
template <class ATile, class Side = typename ATile::ColSide>
TILE_INLINE int fragment_col(int j) {
  const int col = Side::Axis::offset(4 * j) + Side::Axis::warp_span * Side::Axis::warp();
  return Side::padded ? min(col, ATile::cols - 16) : col;
}

/// Some warps may have no rows.
template <class ATile>
inline constexpr bool is_fragments =
    ATile::ColSide::Axis::inner == 2 && !ATile::ColSide::padded && ATile::rows % 16 == 0 && ATile::cols % 16 == 0;
template <class ATile>
inline constexpr bool is_whole_fragments = is_fragments<ATile> && !ATile::RowSide::padded;

/// Tensor cores take 32 bytes of k at a time.
template <class Right>
inline constexpr int k_slices = Right::rows * sizeof(typename Right::Element) / 32;

/// The four registers that hold rows 16 * `block`... and columns 16 * `step`... of a tile, as an MMA's A fragment.
template <class T, class ATile>
TILE_INLINE void pack_fragment(u32 (&fragment)[4], const ATile& tile, int block, int step) {
  TILE_UNROLL
  for (int i = 0; i < 4; ++i) {
    const auto* const pair = &tile.registers.at[2 * block + i % 2][4 * step + i / 2 * 2];
    fragment[i] = pack<T>(pair[0], pair[1]);
  }
}

/// The reverse.
template <class ATile>
TILE_INLINE void unpack_fragment(ATile& tile, int block, int step, const u32 (&fragment)[4]) {
  static_for<0, 8>([&](int n) {
    tile.registers.at[2 * block + n / 2 % 2][4 * step + n / 4 * 2 + n % 2] =
        bit_cast<typename ATile::Element>(static_cast<u16>(fragment[n / 2] >> n % 2 * 16));
  });
}

/// Tensor cores transpose only 16-bit elements, so a left operand of tf32 that is not K-major goes through registers.
template <class Left>
inline constexpr bool is_transposed_tf32 = false;
template <class Left>
requires(is_shared_tile<Left>) inline constexpr bool is_transposed_tf32<Left> =
    is_same_v<typename Left::Element, tf32> && Left::order == column_major;

/// The A fragment of such a tile, for 16 rows from `row` on and columns 8 * `slice`... Odd lanes read their two columns
/// in the other order, so that the lanes meet in no bank.
template <class Shared>
TILE_INLINE void load_transposed_fragment(u32 (&fragment)[4], const Shared& tile, int row, int slice) {
  const u32 lane = threadIdx.x % 32;
  const bool is_odd = lane % 2 == 1;
  const auto word = [&](int half, u32 col) {
    return (&shared_as<u32>(tile.address_of(row + 8 * half + lane / 4, col)))[slice * 2 * Shared::SharedLayout::width];
  };
  static_for<0, 2>([&](int half) {
    const u32 first = word(half, lane % 4 + (is_odd ? 4 : 0));
    const u32 second = word(half, lane % 4 + (is_odd ? 0 : 4));
    fragment[half] = is_odd ? second : first;
    fragment[half + 2] = is_odd ? first : second;
  });
}

/// Calls f(address, down, across) for each fragment of a tile of 16-bit elements, with this lane's address for ldmatrix
/// or stmatrix.
template <class ATile, class Shared, class F>
TILE_INLINE void each_fragment(const Shared& shared, F f) {
  const int lane = opaque(threadIdx.x) % 32;
  const int row = lane / 8 % 2 * 8 + (Shared::order == row_major ? lane % 8 : 0);
  const int col = lane / 16 * 8 + (Shared::order == row_major ? 0 : lane % 8);
  TILE_UNROLL
  for (int down = 0; down < ATile::RowSide::count / 2; ++down) {
    TILE_UNROLL
    for (int across = 0; across < ATile::ColSide::count / 4; ++across)
      f(shared.address_of(fragment_row<ATile>(down) + row, fragment_col<ATile>(across) + col), down, across);
  }
}

template <class ATile, class Shared>
TILE_INLINE ATile load_fragments(const Shared& shared) {
  ATile tile;
  each_fragment<ATile>(shared, [&](u32 address, int down, int across) {
    u32 words[4];
    Shared::order == row_major ? ptx::ldmatrix(words, address) : ptx::ldmatrix_trans(words, address);
    unpack_fragment(tile, down, across, words);
  });
  return tile;
}

/// A tile of 32-bit elements in the layout of deinterleave() lies as one of twice as many 16-bit ones does.
template <class ATile, class Cols = typename ATile::ColSide::Axis>
inline constexpr bool is_word_fragments =
    sizeof(typename ATile::Element) == 4 && Cols::inner == 1 && Cols::warps == 1 && !ATile::RowSide::padded
    && ATile::rows % 16 == 0 && ATile::cols % 8 == 0;

template <class ATile, class Shared>
TILE_INLINE ATile load_word_fragments(const Shared& shared) {
  using Layout = typename Shared::SharedLayout;
  const u32 lane = threadIdx.x % 32;
  const u32 own = Layout::offset(fragment_row<ATile>(0) + lane % 16, lane / 16 * 4);
  ATile tile;
  static_for<0, ATile::RowSide::count / 2 * (ATile::cols / 8)>([&](int n) {
    const int down = n / (ATile::cols / 8);
    const int across = n % (ATile::cols / 8);
    u32 words[4];
    // The swizzle is an exclusive or, so each address takes one instruction.
    ptx::ldmatrix(words, shared.address + (own ^ 32 * across % Layout::width) +
                             32 * across / Layout::width * Layout::panel_bytes +
                             down * ATile::RowSide::Axis::span * Layout::width);
    static_for<0, 4>([&](int i) {
      tile.registers.at[2 * down + i % 2][2 * across + i / 2] = bit_cast<typename ATile::Element>(words[i]);
    });
  });
  return tile;
}

/// To a row_major tile, from sm_90 on.
template <class Shared, class ATile>
TILE_INLINE void store_fragments(const Shared& shared, const ATile& tile) {
  each_fragment<ATile>(shared, [&](u32 address, int down, int across) {
    u32 words[4];
    pack_fragment<typename Shared::Element>(words, tile, down, across);
    if (ATile::RowSide::exists(2 * down)) ptx::stmatrix(address, words);
  });
}

}  // namespace tile::detail
