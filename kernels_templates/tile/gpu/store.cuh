// Stores to an Output, straight from registers.
#pragma once

#include "tile/atomics.cuh"
#include "tile/gpu/fragments.cuh"

namespace tile::lowering {

using namespace detail;

/// Stores whole blocks of 16 x 16 halves. The four lanes of a row first trade words, so that each has 16 bytes.
template <class T, class ATile>
TILE_INLINE void store_blocks(const Window<T>& window, const ATile& tile) {
  const int quarter = threadIdx.x % 4;
  T* const mine = window.data + window.corner + (ATile::RowSide::first() + quarter % 2 * 8) * window.row_stride +
                  (fragment_col<ATile>(0) + quarter / 2 * 8);
  TILE_UNROLL
  for (int n = 0; n < ATile::RowSide::count / 2 * (ATile::ColSide::count / 4); ++n) {
    const int down = n / (ATile::ColSide::count / 4);
    const int across = n % (ATile::ColSide::count / 4);
    Vector<u32, 4> words;
    pack_fragment<T>(words.at, tile, down, across);
    transpose_in_quad(words);
    T* const to =
        mine + down * ATile::RowSide::Axis::span * window.row_stride + ATile::ColSide::Axis::offset(4 * across);
    *reinterpret_cast<Vector<u32, 4>*>(to) = words;
  }
}

template <bool adds, class TileRef, class ATile>
TILE_INLINE void store_from_registers(const TileRef& ref, const ATile& tile) {
  using Format = typename TileRef::Format;
  if constexpr (adds) {
    atomic_add(ref.window, tile);
  } else if constexpr (Format::aligned && Format::order == row_major && ATile::ColSide::run == 2) {
    const auto values = cast<typename Format::Element>(tile);
    if constexpr (sizeof(typename Format::Element) == 2 && is_whole_fragments<ATile>) {
      const bool is_whole = ref.window.rows.covers(ATile::rows) && ref.window.cols.covers(ATile::cols);
      if (is_whole) return store_blocks(ref.window, values);
    }
    if (TileRef::clipped && ref.window.cols.begin % ATile::ColSide::run != 0) return store(ref.window, values);
    store_runs<true>(cut_to<ATile::cols>(ref.window), rows_in<ATile>(ref.window), values);
  } else {
    store(ref.window, tile);
  }
}

}  // namespace tile::lowering
