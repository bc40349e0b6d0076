// TMA, Hopper's tensor memory accelerator. Coordinates run from the contiguous dimension outwards.
#pragma once

#include "tile/core/types.cuh"

namespace tile::ptx {

TILE_INLINE void prefetch_tensor_map(const void* map) {
  asm volatile("prefetch.tensormap [%0];" ::"l"(map) : "memory");
}

/// An address that is not mapped is ignored.
TILE_INLINE void prefetch(const void* address) { asm volatile("prefetch.global.L1 [%0];" ::"l"(address)); }
TILE_INLINE void prefetch_if(bool wanted, const void* address) {
  asm volatile("{.reg .pred p; setp.ne.b32 p, %1, 0; @p prefetch.global.L1 [%0];}" ::"l"(address), "r"(u32{wanted}));
}

/// Brings a box as far as L2, which stays coherent, so it does no harm if the box has yet to be written.
TILE_INLINE void tma_prefetch(const void* map, const int (&at)[3]) {
  asm volatile("cp.async.bulk.prefetch.tensor.3d.L2.global [%0, {%1, %2, %3}];" ::"l"(map), "r"(at[0]), "r"(at[1]),
               "r"(at[2]));
}
TILE_INLINE void tma_prefetch(const void* map, const int (&at)[5]) {
  asm volatile("cp.async.bulk.prefetch.tensor.5d.L2.global [%0, {%1, %2, %3, %4, %5}];" ::"l"(map), "r"(at[0]),
               "r"(at[1]), "r"(at[2]), "r"(at[3]), "r"(at[4]));
}

/// The destination is named as the block's own: for any in the cluster, sm_120 would call a subroutine.
TILE_INLINE void tma_load(u32 to, const void* map, const int (&at)[3], u32 barrier) {
  asm volatile(
      "cp.async.bulk.tensor.3d.shared::cta.global.mbarrier::complete_tx::bytes [%0], [%1, {%3, %4, %5}], [%2];" ::"r"(
          to),
      "l"(map), "r"(barrier), "r"(at[0]), "r"(at[1]), "r"(at[2])
      : "memory");
}
TILE_INLINE void tma_load(u32 to, const void* map, const int (&at)[5], u32 barrier) {
  asm volatile(
      "cp.async.bulk.tensor.5d.shared::cta.global.mbarrier::complete_tx::bytes"
      " [%0], [%1, {%3, %4, %5, %6, %7}], [%2];" ::"r"(to),
      "l"(map), "r"(barrier), "r"(at[0]), "r"(at[1]), "r"(at[2]), "r"(at[3]), "r"(at[4])
      : "memory");
}
TILE_INLINE void tma_load(u32 to, const void* map, const int (&at)[3], u32 barrier, u64 policy) {
  asm volatile(
      "cp.async.bulk.tensor.3d.shared::cta.global.mbarrier::complete_tx::bytes.L2::cache_hint"
      " [%0], [%1, {%4, %5, %6}], [%2], %3;" ::"r"(to),
      "l"(map), "r"(barrier), "l"(policy), "r"(at[0]), "r"(at[1]), "r"(at[2])
      : "memory");
}
TILE_INLINE void tma_load(u32 to, const void* map, const int (&at)[5], u32 barrier, u64 policy) {
  asm volatile(
      "cp.async.bulk.tensor.5d.shared::cta.global.mbarrier::complete_tx::bytes.L2::cache_hint"
      " [%0], [%1, {%4, %5, %6, %7, %8}], [%2], %3;" ::"r"(to),
      "l"(map), "r"(barrier), "l"(policy), "r"(at[0]), "r"(at[1]), "r"(at[2]), "r"(at[3]), "r"(at[4])
      : "memory");
}

TILE_INLINE void tma_multicast(u32 to, const void* map, const int (&at)[3], u32 barrier, u16 mask) {
  asm volatile(
      "cp.async.bulk.tensor.3d.shared::cluster.global.mbarrier::complete_tx::bytes.multicast::cluster"
      " [%0], [%1, {%4, %5, %6}], [%2], %3;" ::"r"(to),
      "l"(map), "r"(barrier), "h"(mask), "r"(at[0]), "r"(at[1]), "r"(at[2])
      : "memory");
}
TILE_INLINE void tma_multicast(u32 to, const void* map, const int (&at)[5], u32 barrier, u16 mask) {
  asm volatile(
      "cp.async.bulk.tensor.5d.shared::cluster.global.mbarrier::complete_tx::bytes.multicast::cluster"
      " [%0], [%1, {%4, %5, %6, %7, %8}], [%2], %3;" ::"r"(to),
      "l"(map), "r"(barrier), "h"(mask), "r"(at[0]), "r"(at[1]), "r"(at[2]), "r"(at[3]), "r"(at[4])
      : "memory");
}
TILE_INLINE void tma_multicast(u32 to, const void* map, const int (&at)[3], u32 barrier, u16 mask, u64 policy) {
  asm volatile(
      "cp.async.bulk.tensor.3d.shared::cluster.global.mbarrier::complete_tx::bytes.multicast::cluster.L2::cache_hint"
      " [%0], [%1, {%5, %6, %7}], [%2], %3, %4;" ::"r"(to),
      "l"(map), "r"(barrier), "h"(mask), "l"(policy), "r"(at[0]), "r"(at[1]), "r"(at[2])
      : "memory");
}
TILE_INLINE void tma_multicast(u32 to, const void* map, const int (&at)[5], u32 barrier, u16 mask, u64 policy) {
  asm volatile(
      "cp.async.bulk.tensor.5d.shared::cluster.global.mbarrier::complete_tx::bytes.multicast::cluster.L2::cache_hint"
      " [%0], [%1, {%5, %6, %7, %8, %9}], [%2], %3, %4;" ::"r"(to),
      "l"(map), "r"(barrier), "h"(mask), "l"(policy), "r"(at[0]), "r"(at[1]), "r"(at[2]), "r"(at[3]), "r"(at[4])
      : "memory");
}

TILE_INLINE void tma_store(const void* map, const int (&at)[3], u32 from) {
  asm volatile("cp.async.bulk.tensor.3d.global.shared::cta.bulk_group [%0, {%2, %3, %4}], [%1];" ::"l"(map), "r"(from),
               "r"(at[0]), "r"(at[1]), "r"(at[2])
               : "memory");
}
TILE_INLINE void tma_store(const void* map, const int (&at)[5], u32 from) {
  asm volatile("cp.async.bulk.tensor.5d.global.shared::cta.bulk_group [%0, {%2, %3, %4, %5, %6}], [%1];" ::"l"(map),
               "r"(from), "r"(at[0]), "r"(at[1]), "r"(at[2]), "r"(at[3]), "r"(at[4])
               : "memory");
}

/// Adds a box to the tensor, each element atomically.
TILE_INLINE void tma_add(const void* map, const int (&at)[3], u32 from) {
  asm volatile("cp.reduce.async.bulk.tensor.3d.global.shared::cta.add.bulk_group [%0, {%2, %3, %4}], [%1];" ::"l"(map),
               "r"(from), "r"(at[0]), "r"(at[1]), "r"(at[2])
               : "memory");
}
TILE_INLINE void tma_add(const void* map, const int (&at)[5], u32 from) {
  asm volatile(
      "cp.reduce.async.bulk.tensor.5d.global.shared::cta.add.bulk_group [%0, {%2, %3, %4, %5, %6}], [%1];" ::"l"(map),
      "r"(from), "r"(at[0]), "r"(at[1]), "r"(at[2]), "r"(at[3]), "r"(at[4])
      : "memory");
}

/// These two move contiguous floats from shared memory, with no tensor map.
TILE_INLINE void bulk_store(f32* to, u32 from, u32 bytes) {
  asm volatile("cp.async.bulk.global.shared::cta.bulk_group [%0], [%1], %2;" ::"l"(to), "r"(from), "r"(bytes)
               : "memory");
}
TILE_INLINE void bulk_add(f32* to, u32 from, u32 bytes) {
  asm volatile("cp.reduce.async.bulk.global.shared::cta.bulk_group.add.f32 [%0], [%1], %2;" ::"l"(to), "r"(from),
               "r"(bytes)
               : "memory");
}

/// Waits until all of this thread's committed stores have been made.
TILE_INLINE void tma_wait_written() { asm volatile("cp.async.bulk.wait_group 0;" ::: "memory"); }

/// Orders TMA's accesses to global memory with this thread's own.
TILE_INLINE void fence_proxy_async_global() { asm volatile("fence.proxy.async.global;" ::: "memory"); }

TILE_INLINE void tma_commit() { asm volatile("cp.async.bulk.commit_group;" ::: "memory"); }

/// Waits until at most `pending` of this thread's committed stores have yet to read their shared memory.
template <int pending>
TILE_INLINE void tma_wait_read() {
  asm volatile("cp.async.bulk.wait_group.read %0;" ::"n"(pending) : "memory");
}

}  // namespace tile::ptx
