// Barriers, fences and the other instructions that order threads, blocks and kernels.
#pragma once

#include "tile/core/types.cuh"

namespace tile::ptx {

TILE_INLINE void named_barrier(int id, int threads) {
  asm volatile("bar.sync %0, %1;" ::"r"(id), "r"(threads) : "memory");
}

TILE_INLINE void named_barrier_arrive(int id, int threads) {
  asm volatile("bar.arrive %0, %1;" ::"r"(id), "r"(threads) : "memory");
}

TILE_INLINE void cluster_arrive() { asm volatile("barrier.cluster.arrive.relaxed;" ::: "memory"); }
TILE_INLINE void cluster_wait() { asm volatile("barrier.cluster.wait;" ::: "memory"); }

#define TILE_SPECIAL_REGISTER(function, name)     \
  TILE_INLINE u32 function() {                    \
    u32 value;                                    \
    asm("mov.u32 %0, %%" name ";" : "=r"(value)); \
    return value;                                 \
  }
TILE_SPECIAL_REGISTER(cluster_index, "clusterid.x")
TILE_SPECIAL_REGISTER(cluster_count, "nclusterid.x")
TILE_SPECIAL_REGISTER(cluster_rank, "cluster_ctaid.x")
TILE_SPECIAL_REGISTER(cluster_size, "cluster_nctaid.x")
#undef TILE_SPECIAL_REGISTER

TILE_INLINE void mbarrier_init(u32 barrier, u32 arrivals) {
  asm volatile("mbarrier.init.shared::cta.b64 [%0], %1;" ::"r"(barrier), "r"(arrivals) : "memory");
}
TILE_INLINE void mbarrier_invalidate(u32 barrier) {
  asm volatile("mbarrier.inval.shared::cta.b64 [%0];" ::"r"(barrier) : "memory");
}
TILE_INLINE void fence_mbarrier_init() { asm volatile("fence.mbarrier_init.release.cluster;" ::: "memory"); }

TILE_INLINE void mbarrier_arrive(u32 barrier) {
  asm volatile("mbarrier.arrive.shared::cta.b64 _, [%0];" ::"r"(barrier) : "memory");
}
/// A branch on the lane at the end of a loop would make ptxas treat the whole loop as divergent.
TILE_INLINE void mbarrier_arrive_if(bool wanted, u32 barrier) {
  asm volatile("{.reg .pred p; setp.ne.b32 p, %1, 0; @p mbarrier.arrive.shared::cta.b64 _, [%0];}" ::"r"(barrier),
               "r"(u32{wanted})
               : "memory");
}
TILE_INLINE void mbarrier_arrive_expect_tx(u32 barrier, u32 bytes) {
  asm volatile("mbarrier.arrive.expect_tx.shared::cta.b64 _, [%0], %1;" ::"r"(barrier), "r"(bytes) : "memory");
}

/// The address, in the cluster's window, of `address` in the shared memory of the block with that rank.
TILE_INLINE u32 map_to_rank(u32 address, u32 rank) {
  asm("mapa.shared::cluster.u32 %0, %0, %1;" : "+r"(address) : "r"(rank));
  return address;
}
template <class T>
TILE_INLINE T* in_rank(T* shared, u32 rank) {
  asm("mapa.u64 %0, %0, %1;" : "+l"(shared) : "r"(rank));
  return shared;
}
TILE_INLINE void mbarrier_arrive_in_cluster(u32 barrier) {
  asm volatile("mbarrier.arrive.shared::cluster.b64 _, [%0];" ::"r"(barrier) : "memory");
}

#define TILE_MBARRIER_QUERY(function, instruction)                                                                    \
  TILE_INLINE bool function(u32 barrier, u32 parity) {                                                                \
    u32 done;                                                                                                         \
    asm volatile("{.reg .pred p; mbarrier." instruction ".parity.shared::cta.b64 p, [%1], %2; selp.b32 %0, 1, 0, p;}" \
                 : "=r"(done)                                                                                         \
                 : "r"(barrier), "r"(parity)                                                                          \
                 : "memory");                                                                                         \
    return done != 0;                                                                                                 \
  }
TILE_MBARRIER_QUERY(mbarrier_try_wait, "try_wait")
TILE_MBARRIER_QUERY(mbarrier_test, "test_wait")  // this one never suspends the thread
#undef TILE_MBARRIER_QUERY

TILE_INLINE void mbarrier_wait(u32 barrier, u32 parity) {
  asm volatile(
      "{.reg .pred p; again: mbarrier.try_wait.parity.shared::cta.b64 p, [%0], %1; @!p bra again;}" ::"r"(barrier),
      "r"(parity)
      : "memory");
}

/// Makes this thread's writes to shared memory visible to the async proxy: to wgmma and TMA.
TILE_INLINE void fence_proxy_async() { asm volatile("fence.proxy.async.shared::cta;" ::: "memory"); }

/// True in one lane of a converged warp, always the same. Unlike a test of the lane, ptxas knows that it is alone.
TILE_INLINE bool elect_one() {
  u32 chosen;
  asm volatile("{.reg .pred p; elect.sync _|p, 0xffffffff; selp.b32 %0, 1, 0, p;}" : "=r"(chosen));
  return chosen != 0;
}

/// Every warp of a warpgroup changes its register count together.
template <int count>
TILE_INLINE void setmaxnreg_inc() {
  asm volatile("setmaxnreg.inc.sync.aligned.u32 %0;" ::"n"(count));
}
template <int count>
TILE_INLINE void setmaxnreg_dec() {
  asm volatile("setmaxnreg.dec.sync.aligned.u32 %0;" ::"n"(count));
}

/// Programmatic dependent launch.
TILE_INLINE void wait_for_previous_kernel() { asm volatile("griddepcontrol.wait;" ::: "memory"); }
TILE_INLINE void allow_next_kernel() { asm volatile("griddepcontrol.launch_dependents;"); }

TILE_INLINE u64 nanoseconds() {
  u64 time;
  asm volatile("mov.u64 %0, %%globaltimer;" : "=l"(time));
  return time;
}

/// A loop that does nothing, but that ptxas cannot turn into predicates, nor pass without computing `word`.
TILE_INLINE void branch_on(u32 word) {
  asm volatile(
      "{.reg .pred p; .reg .b32 w; mov.b32 w, %0; setp.ne.b32 p, w, -1; @p bra over;"
      "again: pmevent 1; shr.b32 w, w, 16; setp.ne.b32 p, w, 0; @p bra again; over:}" ::"r"(word)
      : "memory");
}

}  // namespace tile::ptx
