// OrderedSums by TMA. The math warps lay a tile out in a buffer and go on. A spare warp of the loader's warpgroup then
// waits for the tile's turn, adds it to its sum, and passes the turn on. That takes longer than a step of most loops,
// so three such warps take the tiles in turn.
#pragma once

#include "tile/load/tma/barriers.cuh"
#include "tile/ptx/atomic.cuh"
#include "tile/ptx/tma.cuh"

namespace tile::lowering {

inline constexpr int adder_warps = 3;

/// What lies where a ring would have its barriers.
struct SumPost {
  u64 full[adder_warps];
  u64 empty;
  f32* total;  ///< Null ends the adders.
  u32* count;
  u32 turn;
  u32 rounds;  ///< The tiles so far.

  TILE_INLINE static u32 full_barrier(u32 post, u32 adder) { return post + 8 * adder; }
  TILE_INLINE static u32 empty_barrier(u32 post) { return post + 8 * adder_warps; }
};
static_assert(sizeof(SumPost) <= 16 * sum_buffer_slots);

TILE_INLINE void set_up_sums(u32 post, int math_warps) {
  static_for<0, adder_warps>([&](int adder) { ptx::mbarrier_init(SumPost::full_barrier(post, adder), math_warps); });
  ptx::mbarrier_init(SumPost::empty_barrier(post), 1);
  shared_as<SumPost>(post).rounds = 0;
}

/// fill(address) writes this thread's part of the tile.
template <class Buffer, class Fill>
TILE_INLINE void post_sum(Buffer& buffer, f32* total, u32* count, u32 turn, Fill fill) {
  wait(SumPost::empty_barrier(buffer.post), buffer.rounds % 2 ^ 1);
  fill(buffer.address);
  if (threadIdx.x == 0) {
    SumPost& post = shared_as<SumPost>(buffer.post);
    post.total = total;
    post.count = count;
    post.turn = turn;
    post.rounds = buffer.rounds + 1;
  }
  ptx::fence_proxy_async();
  __syncwarp();
  ptx::mbarrier_arrive_if(threadIdx.x % 32 == 0, SumPost::full_barrier(buffer.post, buffer.rounds % adder_warps));
  buffer.rounds = (buffer.rounds + 1) % (2 * adder_warps);
}

/// The math warps call this last, after a barrier.
TILE_INLINE void end_sums(u32 address) {
  SumPost& post = shared_as<SumPost>(address);
  wait(SumPost::empty_barrier(address), post.rounds % 2 ^ 1);
  if (threadIdx.x == 0) post.total = nullptr;
  __syncwarp();
  if (threadIdx.x % 32 < adder_warps) ptx::mbarrier_arrive(SumPost::full_barrier(address, threadIdx.x % 32));
}

/// One thread of an adder runs this.
template <class Buffer>
TILE_INLINE void add_sums(const Buffer& buffer, u32 adder) {
  TILE_NO_UNROLL
  for (u32 phase = 0; wait(SumPost::full_barrier(buffer.post, adder), phase); phase ^= 1) {
    const SumPost& post = shared_as<SumPost>(buffer.post);
    f32* const total = post.total;
    u32* const count = post.count;
    if (total == nullptr) return;
    if (post.turn == 0) {
      ptx::bulk_store(total, buffer.address, Buffer::bytes);
    } else {
      ptx::wait_for_count(count, post.turn);
      ptx::fence_proxy_async_global();
      ptx::bulk_add(total, buffer.address, Buffer::bytes);
    }
    ptx::tma_commit();
    ptx::tma_wait_read<0>();
    ptx::mbarrier_arrive(SumPost::empty_barrier(buffer.post));
    ptx::tma_wait_written();
    ptx::fence_proxy_async_global();
    ptx::raise_count(count);
  }
}

}  // namespace tile::lowering
