// The loader's TMA loads of one tile. With multicast, each block loads a part of the tile for all that share it.
#pragma once

#include "tile/load/tma/plan.cuh"

namespace tile::lowering {

/// TMA's coordinates for the element `outer` lines and `inner` elements from a tile's corner.
template <class TileRef>
struct BoxCorner {
  using Format = typename TileRef::Format;
  static constexpr int rank = Format::rank;
  int of[abi::map_rank(rank)] = {};

  TILE_INLINE BoxCorner(const TileRef& ref, int outer, int inner) {
    constexpr bool rows_first = Format::order == row_major;
    of[0] = static_cast<int>(ref.corner.of[rank - (rows_first ? 1 : 2)]) + inner;
    of[1] = static_cast<int>(ref.corner.of[rank - (rows_first ? 2 : 1)]) + outer;
    static_for<2, rank>([&](int d) { of[d] = static_cast<int>(ref.corner.of[rank - 1 - d]); });
    if constexpr (Format::has_whole_panels && Format::SharedLayout::panels > 1) {
      of[2] = of[0] >> (bit_width(u32{Format::SharedLayout::panel_elements}) - 1);
      of[0] = 0;
    }
    // A tensor map cannot be empty, so that of an empty tensor has one element, which this misses.
    if (ref.is_empty) of[2] = 1;
  }
};

/// How many lines of a tile are copied. The edge map fits only tiles that start at a multiple of their size.
template <class TileRef>
TILE_INLINE int copied_lines(const TileRef& ref) {
  constexpr int all = TileRef::Format::SharedLayout::outer;
  if (!TileRef::Format::stops_at_edge || TileRef::clipped) return all;
  const int first = BoxCorner<TileRef>(ref, 0, 0).of[1];
  return first % all == 0 && !ref.is_empty ? detail::min(ref.lines().rows.end, all) : all;
}

template <class TileRef>
TILE_INLINE u32 copied_bytes(const TileRef& ref) {
  using SharedLayout = typename TileRef::Format::SharedLayout;
  return copied_lines(ref) * (SharedLayout::bytes / SharedLayout::outer);
}

/// Calls f(map, corner, offset in the shared tile) for each box of this block's part.
template <class Plan, class TileRef, class F>
TILE_INLINE void each_box(const TileRef& ref, F f) {
  using Format = typename TileRef::Format;
  using SharedLayout = typename Format::SharedLayout;
  constexpr int share = Format::piece_lines / Format::multicast_size;
  const u32 row = Format::multicast_down > 1 ? Plan::cluster_rank() % Plan::cluster.rows : 0;
  const u32 col = Format::multicast_across > 1 ? Plan::cluster_rank() / Plan::cluster.rows : 0;
  const int skip = (row + col * Format::multicast_down) * share;
  const int lines = Format::stops_at_edge ? copied_lines(ref) - skip : share;
  if (lines <= 0) return;
  const void* const map = lines < share ? edge_map(ref.map) : ref.map;
  static_for<0, (Format::has_whole_panels ? 1 : SharedLayout::panels)>([&](int panel) {
    f(map, BoxCorner<TileRef>(ref, skip, panel * SharedLayout::panel_elements),
      panel * SharedLayout::panel_bytes + skip * SharedLayout::width);
  });
}

/// A bit for each block of the cluster that shares this block's tile.
template <class Plan, class Format>
TILE_INLINE u16 multicast_mask() {
  constexpr int down = Plan::cluster.rows;
  const u32 row = Format::multicast_down > 1 ? 0 : Plan::cluster_rank() % down;
  const u32 col = Format::multicast_across > 1 ? 0 : Plan::cluster_rank() / down;
  u32 mask = 0;
  static_for<0, Format::multicast_across>([&](int j) { mask |= ((1 << Format::multicast_down) - 1) << j * down; });
  return static_cast<u16>(mask << (row + col * down));
}

template <class Plan, class TileRef>
TILE_INLINE void fetch(const TileRef& ref, u32 to, u32 barrier) {
  each_box<Plan>(ref, [&](const void* map, const auto& corner, u32 offset) {
    const auto copy = [&](auto... policy) {
      if constexpr (TileRef::Format::multicast_size == 1) {
        ptx::tma_load(to + offset, map, corner.of, barrier, policy...);
      } else {
        ptx::tma_multicast(to + offset, map, corner.of, barrier, multicast_mask<Plan, typename TileRef::Format>(),
                           policy...);
      }
    };
    if constexpr (TileRef::Format::is_read_once) {
      copy(ptx::evict_first());
    } else {
      copy();
    }
  });
}

/// The loader's warps take the pieces of a paged tile in turn. Lane i has looked up the page of piece i.
template <class Plan, class TileRef>
TILE_INLINE void fetch_pages(const TileRef& ref, u32 to, u32 barrier) {
  constexpr u32 pieces = TileRef::Format::rows / TileRef::height;
  ptx::prefetch(ref.later);
  static_for<0, ceil_div(pieces, Plan::loader_warps)>([&](u32 turn) {
    const u32 piece = turn * Plan::loader_warps + Plan::loader_warp();
    const int page = Plan::shuffle(ref.first_pages.at[0], piece);
    const u32 first = piece * TileRef::height;
    if ((pieces % Plan::loader_warps == 0 || piece < pieces) && ptx::elect_one())
      fetch<Plan>(ref.piece_at(first, page), to + first * TileRef::Format::SharedLayout::width, barrier);
    __syncwarp();
  });
}

template <class Plan, class TileRef>
TILE_INLINE void prefetch(const TileRef& ref) {
  each_box<Plan>(ref, [](const void* map, const auto& corner, u32 /*offset*/) { ptx::tma_prefetch(map, corner.of); });
}

}  // namespace tile::lowering
