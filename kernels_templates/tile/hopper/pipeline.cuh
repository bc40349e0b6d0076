// The two sides of a ring: the loader fills a stage once it is empty, and the math warps use it once it is full.
#pragma once

#include "tile/hopper/plan.cuh"

namespace tile::lowering {

/// Waits for a barrier's phase. A debug kernel gives up after two seconds, reports that, and gives false.
TILE_INLINE bool wait(u32 barrier, u32 parity) {
  if constexpr (TILE_DEBUG) {
    const u64 start = ptx::nanoseconds();
    while (!ptx::mbarrier_try_wait(barrier, parity)) {
      if (ptx::nanoseconds() - start > 2'000'000'000) *fault_word() = 1;
      if (*fault_word() != 0) return false;
    }
  } else {
    ptx::mbarrier_wait(barrier, parity);
  }
  return true;
}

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
    TILE_UNROLL
    for (int d = 2; d < rank; ++d) of[d] = static_cast<int>(place.corner.of[rank - 1 - d]);
    // A tensor map cannot be empty, so that of an empty tensor has one element, which this misses.
    if (place.absent) of[2] = 1;
  }
};

/// Starts the copies of one tile. The blocks that share it fetch a part each, for all of them.
template <class Plan, class Place>
TILE_INLINE void fetch(const Place& place, u32 to, u32 barrier) {
  using Format = typename Place::Format;
  using Storage = typename Format::Storage;
  constexpr int down = Plan::cluster.rows;
  const u32 row = Plan::member() % down;
  const u32 col = Plan::member() / down;
  const u32 part = (Format::shared_down > 1 ? row : 0) + (Format::shared_across > 1 ? col : 0) * Format::shared_down;
  const int skip = part * (Storage::outer / Format::sharers);
  u32 members = 0;
  TILE_UNROLL
  for (int j = 0; j < Format::shared_across; ++j) members |= ((1 << Format::shared_down) - 1) << j * down;
  members <<= (Format::shared_down > 1 ? 0 : row) + (Format::shared_across > 1 ? 0 : col) * down;

  TILE_UNROLL
  for (int panel = 0; panel < Storage::panels; ++panel) {
    const BoxCorner<Place> corner(place, skip, panel * Storage::panel_elements);
    const u32 address = to + panel * Storage::panel_bytes + skip * Storage::width;
    if constexpr (Format::sharers == 1) {
      ptx::tma_load(address, place.map, corner.of, barrier);
    } else {
      ptx::tma_multicast(address, place.map, corner.of, barrier, static_cast<u16>(members));
    }
  }
}

/// The copy engine stops at the tensor's edge but not at a slice's, so the math warps clear what it brought too much.
template <class Plan, class Place>
TILE_INLINE void clear_beyond_slice(const Place& place, u32 address) {
  using Storage = typename Place::Format::Storage;
  using T = typename Storage::Element;
  constexpr int piece = 16 / sizeof(T);
  const auto lines = place.lines();
  if (lines.rows.end >= Storage::outer && lines.cols.end >= Storage::inner) return;
  TILE_NO_UNROLL
  for (int first = threadIdx.x * piece; first < Storage::outer * Storage::inner; first += Plan::math_threads * piece) {
    const int line = first / Storage::inner;
    const int col = first % Storage::inner;
    T* const elements = &shared_as<T>(address + Storage::offset(line, col));
    TILE_UNROLL
    for (int i = 0; i < piece; ++i) {
      if (line >= lines.rows.end || col + i >= lines.cols.end) elements[i] = T{};
    }
  }
  Plan::publish_shared();
}

template <class Block, class ARing, class... Places>
TILE_INLINE int acquire(ARing& ring, const Loads<Places...>& loads) {
  using Plan = typename Block::Plan;
  const int stage = ring.stage;
  const u32 full = full_barrier(ring.barriers, stage);
  if constexpr (Block::computes) {
    wait(full, ring.lap);
    ring.each_tile(stage, loads, [&]<class Place>(const Place& place, u32 address) {
      if constexpr (Place::clipped) clear_beyond_slice<Plan>(place, address);
    });
  } else if (wait(empty_barrier(ring.barriers, stage), ring.lap ^ 1)) {
    ptx::mbarrier_arrive_expecting(full, ARing::copied_bytes);
    ring.each_tile(stage, loads, [&](const auto& place, u32 address) { fetch<Plan>(place, address, full); });
  }
  ring.template advance<Block>();
  return stage;
}

/// Tells every loader that writes to this stage that this warp has finished with it.
template <class Block, class ARing>
TILE_INLINE void release(const ARing& ring, int stage) {
  if constexpr (Block::computes) {
    const u32 empty = empty_barrier(ring.barriers, stage);
    const u32 lane = threadIdx.x % 32;
    __syncwarp();
    if constexpr (ARing::multicasts) {
      if (lane < Block::Plan::members) ptx::mbarrier_arrive_in_cluster(ptx::in_member(empty, lane));
    } else {
      if (lane == 0) ptx::mbarrier_arrive(empty);
    }
  }
}

template <class Block, class ARing, class LoadsOf, class Work>
TILE_INLINE void for_each(ARing& ring, int count, LoadsOf loads_of, Work work) {
  TILE_NO_UNROLL
  for (int number = 0; number < count; ++number) {
    const auto loads = loads_of(number);
    const int stage = acquire<Block>(ring, loads);
    ring.template with_tiles<Block>(stage, loads, [&](const auto&... tiles) { work(number, tiles...); });
    release<Block>(ring, stage);
  }
}

}  // namespace tile::lowering
