// The loader's copies of one tile. The blocks that share a tile fetch a part each, for all of them.
#pragma once

#include "tile/hopper/plan.cuh"

namespace tile::lowering {

/// The copy engine's coordinates for the element `outer` lines and `inner` elements from a place's corner.
template <class Place>
struct BoxCorner {
  using Format = typename Place::Format;
  static constexpr int rank = Format::rank;
  int of[abi::map_rank(rank)] = {};

  TILE_INLINE BoxCorner(const Place& place, int outer, int inner) {
    constexpr bool rows_first = Format::order == row_major;
    of[0] = static_cast<int>(place.corner.of[rank - (rows_first ? 1 : 2)]) + inner;
    of[1] = static_cast<int>(place.corner.of[rank - (rows_first ? 2 : 1)]) + outer;
    static_for<2, rank>([&](int d) { of[d] = static_cast<int>(place.corner.of[rank - 1 - d]); });
    // A tensor map cannot be empty, so that of an empty tensor has one element, which this misses.
    if (place.absent) of[2] = 1;
  }
};

/// How many lines of a tile are copied. The edge map fits only tiles that start at a multiple of their size.
template <class Place>
TILE_INLINE int copied_lines(const Place& place) {
  constexpr int all = Place::Format::Storage::outer;
  if (!Place::Format::stops_at_edge || Place::clipped) return all;
  const int first = BoxCorner<Place>(place, 0, 0).of[1];
  return first % all == 0 && !place.absent ? detail::min(place.lines().rows.end, all) : all;
}

template <class Place>
TILE_INLINE u32 copied_bytes(const Place& place) {
  using Storage = typename Place::Format::Storage;
  return copied_lines(place) * (Storage::bytes / Storage::outer);
}

/// Calls f(map, corner, offset in the shared tile) for each box of this block's part.
template <class Plan, class Place, class F>
TILE_INLINE void each_box(const Place& place, F f) {
  using Format = typename Place::Format;
  using Storage = typename Format::Storage;
  constexpr int share = Format::piece_lines / Format::sharers;
  const u32 row = Format::shared_down > 1 ? Plan::member() % Plan::cluster.rows : 0;
  const u32 col = Format::shared_across > 1 ? Plan::member() / Plan::cluster.rows : 0;
  const int skip = (row + col * Format::shared_down) * share;
  const int lines = Format::stops_at_edge ? copied_lines(place) - skip : share;
  if (lines <= 0) return;
  const void* const map = lines < share ? edge_map(place.map) : place.map;
  place.each_piece([&]<class Piece>(const Piece& piece, int first) {
    static_for<0, Storage::panels>([&](int panel) {
      f(map, BoxCorner<Piece>(piece, skip, panel * Storage::panel_elements),
        panel * Storage::panel_bytes + (first + skip) * Storage::width);
    });
  });
}

/// A bit for each block of the cluster that shares this block's tile.
template <class Plan, class Format>
TILE_INLINE u16 sharing_members() {
  constexpr int down = Plan::cluster.rows;
  const u32 row = Format::shared_down > 1 ? 0 : Plan::member() % down;
  const u32 col = Format::shared_across > 1 ? 0 : Plan::member() / down;
  u32 members = 0;
  static_for<0, Format::shared_across>([&](int j) { members |= ((1 << Format::shared_down) - 1) << j * down; });
  return static_cast<u16>(members << (row + col * down));
}

template <class Plan, class Place>
TILE_INLINE void fetch(const Place& place, u32 to, u32 barrier) {
  if constexpr (Place::Format::paged) ptx::prefetch(place.later);
  each_box<Plan>(place, [&](const void* map, const auto& corner, u32 offset) {
    if constexpr (Place::Format::sharers == 1) {
      ptx::tma_load(to + offset, map, corner.of, barrier);
    } else {
      ptx::tma_multicast(to + offset, map, corner.of, barrier, sharing_members<Plan, typename Place::Format>());
    }
  });
}

template <class Plan, class Place>
TILE_INLINE void prefetch(const Place& place) {
  each_box<Plan>(place, [](const void* map, const auto& corner, u32 /*offset*/) { ptx::tma_prefetch(map, corner.of); });
}

}  // namespace tile::lowering
