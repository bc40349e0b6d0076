// The producer-consumer pipeline over a ring: the loader fills an empty stage, and the math warps use a full one.
#pragma once

#include "tile/access.cuh"
#include "tile/load/gather.cuh"
#include "tile/load/tma/fetch.cuh"

namespace tile::lowering {

/// TMA stops at the tensor's edge but not at a slice's, so the math warps clear what it brought too much.
/// Each warpgroup clears all of it, since warpgroups that ping-pong cannot wait for one another.
template <class Plan, class TileRef>
TILE_INLINE void clear_beyond_slice(const TileRef& ref, u32 address) {
  using SharedLayout = typename TileRef::Format::SharedLayout;
  using T = typename SharedLayout::Element;
  constexpr int piece = 16 / sizeof(T);
  const auto lines = ref.lines();
  Bounds rows{0, SharedLayout::outer};
  if constexpr (TileRef::Format::padded) {
    // Outside a slice of a leading dimension a window has no rows, which in a column_major tile lie along the lines.
    const bool is_outside = TileRef::Format::order == column_major && lines.cols.end == 0;
    rows = {lines.rows.begin, is_outside ? 0 : detail::min(lines.rows.end, SharedLayout::outer)};
  }
  const Bounds cols = ref.cut_inside_lines ? lines.cols : Bounds{0, SharedLayout::inner};
  const bool only_ends_early = rows.begin == 0 && cols.covers(SharedLayout::inner);
  if (only_ends_early && rows.end == SharedLayout::outer) return;
  const int first = (only_ends_early ? rows.end * SharedLayout::inner : 0) + threadIdx.x % 128 * piece;
  TILE_NO_UNROLL
  for (u32 number = first; number < SharedLayout::outer * SharedLayout::inner; number += 128 * piece) {
    const int line = number / SharedLayout::inner;
    const int col = number % SharedLayout::inner;
    auto& elements = shared_as<Vector<T, piece>>(address + SharedLayout::offset(line, col));
    if (!rows.holds(line)) {
      elements = {};
    } else if (ref.cut_inside_lines) {
      static_for<0, piece>([&](int i) {
        if (!cols.holds(col + i)) elements.at[i] = T{};
      });
    }
  }
  ptx::fence_proxy_async();
  ptx::named_barrier(first_warpgroup_barrier + threadIdx.x / 128, 128);
}

/// Whether the next stage is full already. The answer takes a while, which other work can hide.
template <class ARing>
TILE_INLINE bool peek(const ARing& ring) {
  return ptx::mbarrier_test(full_barrier(ring.barriers, ring.stage), ring.phase);
}

/// Tells a stage's barrier how much TMA will bring.
template <class ARing, class TheLoads>
TILE_INLINE void expect_tiles(const ARing& ring, int stage, const TheLoads& loads) {
  u32 bytes = 0;
  ring.each_tile(stage, loads, [&]<class TileRef>(const TileRef& ref, u32 /*address*/) {
    if constexpr (!TileRef::Format::gathered) bytes += copied_bytes(ref);
  });
  ptx::mbarrier_arrive_expect_tx(full_barrier(ring.barriers, stage), bytes);
}

/// Does that for the next stage, and starts the loads that are not by pages.
template <class Plan, class ARing, class TheLoads>
TILE_INLINE void issue_tma(const ARing& ring, const TheLoads& loads) {
  const u32 full = full_barrier(ring.barriers, ring.stage);
  expect_tiles(ring, ring.stage, loads);
  ring.each_tile(ring.stage, loads, [&]<class TileRef>(const TileRef& ref, u32 address) {
    if constexpr (TileRef::Format::addressing == Addressing::dense) fetch<Plan>(ref, address, full);
  });
}

template <class Block, class ARing>
inline constexpr bool loads_early = !Block::computes && Block::Signature::loads_early && ARing::constant_bytes > 0;

/// A loader of whole warps fills the next stage. A warp with no share must not wait for it, since it could be lapped.
template <class Plan, class ARing, class TheLoads>
TILE_INLINE void fill_by_warps(const ARing& ring, const TheLoads& loads) {
  if (!ARing::gathers && ARing::pages < Plan::loader_warps && Plan::loader_warp() >= detail::max(ARing::pages, 1))
    return;
  const u32 full = full_barrier(ring.barriers, ring.stage);
  const auto wait_for_room = [&] {
    return __all_sync(~0U, wait(empty_barrier(ring.barriers, ring.stage), ring.phase ^ 1));
  };
  ring.each_tile(ring.stage, loads, [&]<class TileRef>(const TileRef& ref, u32 address) {
    if constexpr (TileRef::Format::widens) widen_gathered<Plan, 1>(ref, address, wait_for_room);
  });
  if (!ARing::widens && !wait_for_room()) return;
  Plan::in_issuer([&] { issue_tma<Plan>(ring, loads); });
  ring.each_tile(ring.stage, loads, [&]<class TileRef>(const TileRef& ref, u32 address) {
    if constexpr (TileRef::Format::paged) fetch_pages<Plan>(ref, address, full);
    if constexpr (TileRef::Format::gathered && !TileRef::Format::widens) copy_gathered<Plan, 1>(ref, address);
  });
  if constexpr (ARing::widens) {
    ptx::fence_proxy_async();
    ptx::mbarrier_arrive(full);
  } else if constexpr (ARing::gathers) {
    ptx::arrive_after_copies(full);
  }
}

template <class Block, class ARing, class... TileRefs>
TILE_INLINE int next_stage(ARing& ring, const Loads<TileRefs...>& loads, bool known_full = false) {
  using Plan = typename Block::Plan;
  const int stage = ring.stage;
  const u32 full = full_barrier(ring.barriers, stage);
  if constexpr (Block::computes) {
    if (!known_full) wait(full, ring.phase);
    ring.each_tile(stage, loads, [&]<class TileRef>(const TileRef& ref, u32 address) {
      if constexpr (TileRef::clipped) clear_beyond_slice<Plan>(ref, address);
    });
    if constexpr (ARing::gathers && !ARing::widens) ptx::fence_proxy_async();  // cp.async writes in the generic proxy
  } else if constexpr (Plan::has_loader_warps) {
    fill_by_warps<Plan>(ring, loads);
  } else if (loads_early<Block, ARing> && ring.requested > 0) {
    --ring.requested;
  } else {
    if constexpr (loads_early<Block, ARing>) ring.started = true;
    Plan::in_issuer([&] {
      if (wait(empty_barrier(ring.barriers, stage), ring.phase ^ 1)) issue_tma<Plan>(ring, loads);
    });
  }
  ring.template advance<Block>();
  return stage;
}

template <class Block, class ARing, class TheLoads>
TILE_INLINE void prefetch_stage(const ARing& ring, const TheLoads& loads) {
  ring.each_tile(0, loads, []<class TileRef>(const TileRef& ref, u32 /*address*/) {
    if constexpr (!TileRef::Format::gathered) prefetch<typename Block::Plan>(ref);
  });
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

/// Asks for a ring's first stages: for their Constant tiles at once, and for the others when the previous kernel has
/// ended.
template <class Block, class ARing, class LoadsOf>
TILE_INLINE void load_early(ARing& ring, int count, LoadsOf loads_of) {
  using Plan = typename Block::Plan;
  if (ring.started) return;
  ring.started = true;
  ring.requested = detail::min(count, ARing::template stages<Block>);
  const auto request = [&]<bool constant>(int stage, const auto& loads) {
    ring.each_tile(stage, loads, [&]<class TileRef>(const TileRef& ref, u32 address) {
      if constexpr (TileRef::Format::is_constant == constant)
        fetch<Plan>(ref, address, full_barrier(ring.barriers, stage));
    });
  };
  // After the first 32 KiB they keep to the pace of memory, about 40 bytes a nanosecond for each multiprocessor. A
  // burst would hold up the loads that the previous kernel waits for.
  constexpr int at_once = ceil_div(32 * 1024, ARing::constant_bytes);
  TILE_NO_UNROLL
  for (int stage = 0; stage < ring.requested; ++stage) {
    if (stage >= at_once && !ptx::mbarrier_test(start_barrier(), 0)) __nanosleep(ARing::constant_bytes / 40);
    const auto loads = loads_of(stage);
    expect_tiles(ring, stage, loads);
    request.template operator()<true>(stage, loads);
  }
  Plan::wait_for_start();
  TILE_NO_UNROLL
  for (int stage = 0; stage < ring.requested; ++stage) request.template operator()<false>(stage, loads_of(stage));
}

template <class Block, class ARing, class LoadsOf>
TILE_INLINE void look_ahead(ARing& ring, int count, LoadsOf loads_of) {
  if constexpr (loads_early<Block, ARing>) {
    load_early<Block>(ring, count, loads_of);
  } else {
    look_ahead_by<Block>(ring, count, [&](int number) { prefetch_stage<Block>(ring, loads_of(number)); });
  }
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
      if (lane < Block::Plan::cluster_size) ptx::mbarrier_arrive_in_cluster(ptx::map_to_rank(empty, lane));
    } else {
      ptx::mbarrier_arrive_if(lane == 0, empty);
    }
  }
}

/// The same for a stage that ordinary loads may have read. Those are in the generic proxy, and a barrier alone does not
/// keep TMA's next write from overtaking them.
template <class Block, class ARing>
TILE_INLINE void release(const ARing& ring, int stage) {
  if constexpr (Block::computes) ptx::fence_proxy_async();
  release_after_wgmma<Block>(ring, stage);
}

/// In a ping-pong, waits until the other warpgroup has issued the last product of its tile, and goes on in the ring
/// from there. Every tile has one main loop, and all have the same `count` of steps.
template <class Block, class ARing>
TILE_INLINE void take_turn(ARing& ring, int count) {
  if constexpr (Block::takes_turns) {
    const u32 turn = Block::Plan::turn();
    if (ring.started || turn == 1) {
      ring.template skip<Block>(count);
      ptx::named_barrier(first_ping_pong_barrier + turn, Block::Plan::math_threads);
    }
    ring.started = true;
  }
}

template <class Block>
TILE_INLINE void pass_turn() {
  if constexpr (Block::takes_turns)
    ptx::named_barrier_arrive(first_ping_pong_barrier + 1 - Block::Plan::turn(), Block::Plan::math_threads);
}

template <class Block, class ARing, class LoadsOf, class Work>
TILE_INLINE void for_each(ARing& ring, int count, LoadsOf loads_of, Work work) {
  look_ahead<Block>(ring, count, loads_of);
  take_turn<Block>(ring, count);
  TILE_NO_UNROLL
  for (int number = 0; number < count; ++number) {
    const auto loads = loads_of(number);
    const int stage = next_stage<Block>(ring, loads);
    ring.template with_tiles<Block>(stage, loads, [&](const auto&... tiles) { work(number, tiles...); });
    release<Block>(ring, stage);
  }
  pass_turn<Block>();
}

}  // namespace tile::lowering
