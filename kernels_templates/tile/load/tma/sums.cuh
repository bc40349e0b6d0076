// OrderedSums by TMA. Each math warpgroup lays its part of a tile out in a buffer, and goes on. A spare warp of the
// loader's warpgroup then waits for that part's turn, adds it to its sum, and passes the turn on. That takes about as
// long as a step of most loops, so three such adders take the parts in turn.
#pragma once

#include "tile/load/tma/barriers.cuh"
#include "tile/ptx/atomic.cuh"
#include "tile/ptx/tma.cuh"

namespace tile::lowering {

inline constexpr int adder_warps = 3;

/// What a warpgroup tells an adder. These lie where a ring would have its barriers.
struct SumPost {
  u64 empty;   ///< An mbarrier.
  f32* total;  ///< Null ends an adder.
  u32* count;
  u32 turn;
  u16 piece;   ///< The warpgroups' parts alternate in pieces of so many times 16 bytes.
  u16 number;  ///< Of its next part.

  TILE_INLINE static u32 address(u32 all, u32 warpgroup) { return all + 32 * warpgroup; }
};
static_assert(sizeof(SumPost) == 32 && 3 * sizeof(SumPost) <= 16 * sum_buffer_slots);

/// The parts of all warpgroups are numbered in one cycle, which gives each its adder, its named barrier and its phase.
template <int warpgroups>
struct SumParts {
  static constexpr u32 cycle = 12;

  TILE_INLINE static u32 after(u32 number, u32 step) {
    return number + step < cycle ? number + step : number + step - cycle;
  }
  TILE_INLINE static int barrier(u32 number) { return first_sum_barrier + (number < 6 ? number : number - 6); }

  TILE_INLINE static void set_up(u32 posts) {
    static_for<0, warpgroups>([&](int warpgroup) {
      ptx::mbarrier_init(SumPost::address(posts, warpgroup), 1);
      shared_as<SumPost>(SumPost::address(posts, warpgroup)).number = warpgroup;
    });
  }

  /// fill() writes this thread's elements.
  template <class Fill>
  TILE_INLINE static void post(u32 posts, u32 number, f32* total, u32* count, u32 turn, u32 piece, Fill fill) {
    const u32 own = SumPost::address(posts, number % warpgroups);
    wait(own, number / warpgroups % 2 ^ 1);
    fill();
    // Every thread writes the same, which costs less than a branch.
    shared_as<f32*>(own + 8) = total;
    const auto address = reinterpret_cast<u64>(count);
    shared_as<Vector<u32, 4>>(own + 16) = {static_cast<u32>(address), static_cast<u32>(address >> 32), turn,
                                           piece / 16 | after(number, warpgroups) << 16};
    ptx::fence_proxy_async();
    ptx::named_barrier_arrive(barrier(number), 128 + 32);
  }

  /// The math warps call this last, after a barrier. Each adder is waiting for one of the next parts.
  TILE_INLINE static void end(u32 posts, u32 warpgroup) {
    const u32 own = SumPost::address(posts, warpgroup);
    const u32 number = shared_as<SumPost>(own).number;
    wait(own, number / warpgroups % 2 ^ 1);
    shared_as<SumPost>(own).total = nullptr;
    for (u32 ahead = 0; warpgroup + ahead < adder_warps; ahead += warpgroups)
      ptx::named_barrier_arrive(barrier(after(number, ahead)), 128 + 32);
  }

  template <class Buffer>
  TILE_INLINE static void add(const Buffer& buffer, u32 adder) {
    TILE_NO_UNROLL
    for (u32 number = adder;; number = after(number, adder_warps)) {
      ptx::named_barrier(barrier(number), 128 + 32);
      const u32 own = SumPost::address(buffer.posts, number % warpgroups);
      const SumPost post = shared_as<SumPost>(own);
      if (post.total == nullptr) return;
      __syncwarp();
      if (ptx::elect_one()) {
        ptx::wait_for_count(post.count, post.turn);
        ptx::fence_proxy_async_global();
        const u32 piece = 16 * post.piece;
        TILE_NO_UNROLL
        for (u32 first = number % warpgroups * piece; first < Buffer::bytes; first += warpgroups * piece) {
          post.turn == 0 ? ptx::bulk_store(post.total + first / 4, buffer.address + first, piece)
                         : ptx::bulk_add(post.total + first / 4, buffer.address + first, piece);
        }
        ptx::tma_commit();
        ptx::tma_wait_read<0>();
        ptx::mbarrier_arrive(own);
        ptx::tma_wait_written();
        ptx::fence_proxy_async_global();
        ptx::raise_count(post.count);
      }
      __syncwarp();
    }
  }
};

}  // namespace tile::lowering
