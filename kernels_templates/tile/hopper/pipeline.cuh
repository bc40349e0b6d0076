// The two sides of a ring: the loader fills a stage once it is empty, and the math warps use it once it is full.
#pragma once

#include "tile/access.cuh"
#include "tile/hopper/fetch.cuh"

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

/// The copy engine stops at the tensor's edge but not at a slice's, so the math warps clear what it brought too much.
/// Each group clears all of it, since the groups may be taking turns and so cannot wait for one another.
template <class Plan, class Place>
TILE_INLINE void clear_beyond_slice(const Place& place, u32 address) {
  using Storage = typename Place::Format::Storage;
  using T = typename Storage::Element;
  constexpr int piece = 16 / sizeof(T);
  const auto lines = place.lines();
  Bounds rows{0, Storage::outer};
  if constexpr (Place::Format::padded) {
    // Outside a slice of a leading dimension a window has no rows, which in a column_major tile lie along the lines.
    const bool is_outside = Place::Format::order == column_major && lines.cols.end == 0;
    rows = {lines.rows.begin, is_outside ? 0 : detail::min(lines.rows.end, Storage::outer)};
  }
  const Bounds cols = place.cut_inside_lines ? lines.cols : Bounds{0, Storage::inner};
  const bool only_ends_early = rows.begin == 0 && cols.covers(Storage::inner);
  if (only_ends_early && rows.end == Storage::outer) return;
  const int first = (only_ends_early ? rows.end * Storage::inner : 0) + threadIdx.x % 128 * piece;
  TILE_NO_UNROLL
  for (u32 number = first; number < Storage::outer * Storage::inner; number += 128 * piece) {
    const int line = number / Storage::inner;
    const int col = number % Storage::inner;
    auto& elements = shared_as<Vector<T, piece>>(address + Storage::offset(line, col));
    if (!rows.holds(line)) {
      elements = {};
    } else if (place.cut_inside_lines) {
      static_for<0, piece>([&](int i) {
        if (!cols.holds(col + i)) elements.at[i] = T{};
      });
    }
  }
  ptx::fence_async_shared();
  ptx::named_barrier(first_group_barrier + threadIdx.x / 128, 128);
}

/// Whether the next stage is full already. The answer takes a while, which other work can hide.
template <class ARing>
TILE_INLINE bool peek(const ARing& ring) {
  return ptx::mbarrier_test(full_barrier(ring.barriers, ring.stage), ring.lap);
}

template <class Block, class ARing, class... Places>
TILE_INLINE int next_stage(ARing& ring, const Loads<Places...>& loads, bool known_full = false) {
  using Plan = typename Block::Plan;
  const int stage = ring.stage;
  const u32 full = full_barrier(ring.barriers, stage);
  if constexpr (Block::computes) {
    if (!known_full) wait(full, ring.lap);
    ring.each_tile(stage, loads, [&]<class Place>(const Place& place, u32 address) {
      if constexpr (Place::clipped) clear_beyond_slice<Plan>(place, address);
    });
  } else if (wait(empty_barrier(ring.barriers, stage), ring.lap ^ 1)) {
    u32 bytes = 0;
    ring.each_tile(stage, loads, [&](const auto& place, u32 /*address*/) { bytes += copied_bytes(place); });
    ptx::mbarrier_arrive_expecting(full, bytes);
    ring.each_tile(stage, loads, [&](const auto& place, u32 address) { fetch<Plan>(place, address, full); });
  }
  ring.template advance<Block>();
  return stage;
}

template <class Block, class ARing, class TheLoads>
TILE_INLINE void prefetch_stage(const ARing& ring, const TheLoads& loads) {
  ring.each_tile(0, loads, [](const auto& place, u32 /*address*/) { prefetch<typename Block::Plan>(place); });
}

/// Before a ring's first load: calls prefetch_step(number) for the first steps, for as long as it may not load them.
template <class Block, class ARing, class PrefetchStep>
TILE_INLINE void look_ahead_by(ARing& ring, int count, PrefetchStep prefetch_step) {
  if constexpr (!Block::computes && Block::Signature::looks_ahead) {
    if (ring.started) return;
    // More would delay the loads themselves.
    constexpr int most = ceil_div(64 * 1024, ARing::stage_bytes);
    TILE_NO_UNROLL
    for (int number = 0; number < detail::min(count, most) && !ptx::mbarrier_test(start_barrier(), 0); ++number) {
      prefetch_step(number);
    }
    Block::Plan::wait_for_start();
    ring.started = true;
  }
}

template <class Block, class ARing, class LoadsOf>
TILE_INLINE void look_ahead(ARing& ring, int count, LoadsOf loads_of) {
  look_ahead_by<Block>(ring, count, [&](int number) { prefetch_stage<Block>(ring, loads_of(number)); });
}

template <class Block, class ARing, class TheLoads>
TILE_INLINE int acquire(ARing& ring, const TheLoads& loads) {
  look_ahead<Block>(ring, 1, [&](int /*number*/) { return loads; });
  return next_stage<Block>(ring, loads);
}

/// Tells every loader that writes to this stage that this warp has finished with it. Only wgmma has read the stage,
/// which is in the async proxy, as TMA's next write is.
template <class Block, class ARing>
TILE_INLINE void release_after_wgmma(const ARing& ring, int stage) {
  if constexpr (Block::computes) {
    const u32 empty = empty_barrier(ring.barriers, stage);
    const u32 lane = threadIdx.x % 32;
    __syncwarp();
    if constexpr (ARing::multicasts) {
      if (lane < Block::Plan::members) ptx::mbarrier_arrive_in_cluster(ptx::in_member(empty, lane));
    } else {
      ptx::mbarrier_arrive_if(lane == 0, empty);
    }
  }
}

/// The same for a stage that ordinary loads may have read. Those are in the generic proxy, and a barrier alone does not
/// keep TMA's next write from overtaking them.
template <class Block, class ARing>
TILE_INLINE void release(const ARing& ring, int stage) {
  if constexpr (Block::computes) ptx::fence_async_shared();
  release_after_wgmma<Block>(ring, stage);
}

template <class Block, class ARing, class LoadsOf, class Work>
TILE_INLINE void for_each(ARing& ring, int count, LoadsOf loads_of, Work work) {
  look_ahead<Block>(ring, count, loads_of);
  TILE_NO_UNROLL
  for (int number = 0; number < count; ++number) {
    const auto loads = loads_of(number);
    const int stage = next_stage<Block>(ring, loads);
    ring.template with_tiles<Block>(stage, loads, [&](const auto&... tiles) { work(number, tiles...); });
    release<Block>(ring, stage);
  }
}

}  // namespace tile::lowering
