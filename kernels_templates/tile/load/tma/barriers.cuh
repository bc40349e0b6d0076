// The barriers between a loader and the math warps, which lie in the first KiB of shared memory.
#pragma once

#include "tile/gpu/common.cuh"

namespace tile::lowering {

using namespace detail;

/// Named barriers: of all math warps, of the block's start, and for each warpgroup its own and that of its ping-pong.
inline constexpr int math_barrier = 1;
inline constexpr int set_up_barrier = 2;
inline constexpr int first_warpgroup_barrier = 3;
inline constexpr int first_ping_pong_barrier = 6;
inline constexpr int first_sum_barrier = 9;  ///< Six of them.

/// Tells the loader that the cluster is set up and that the kernel before this one has ended.
TILE_INLINE u32 start_barrier() { return shared_base() + 8; }

/// The barriers of combine(): the Rings of all blocks are idle; the other blocks' accumulators have arrived; they
/// have been read.
TILE_INLINE u32 idle_barrier() { return shared_base() + 16; }
TILE_INLINE u32 received_barrier() { return shared_base() + 24; }
TILE_INLINE u32 read_barrier() { return shared_base() + 32; }

/// The number that the loader last drew for dynamic_items(). It is guarded like a stage of a Ring, after the last one.
TILE_INLINE u32& drawn_number() { return shared_as<u32>(shared_base() + 40); }
inline constexpr int max_ring_stages = 60;
TILE_INLINE u32 draw_barriers() { return shared_base() + first_ring_barrier + 16 * max_ring_stages; }

TILE_INLINE u32 full_barrier(u32 barriers, int stage) { return barriers + 16 * stage; }
TILE_INLINE u32 empty_barrier(u32 barriers, int stage) { return barriers + 16 * stage + 8; }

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

}  // namespace tile::lowering
