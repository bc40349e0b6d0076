// Moves between shared memory and registers or global memory.
#pragma once

#include "tile/core/types.cuh"

namespace tile::ptx {

/// A cache policy for L2, for the copies that take one.
TILE_INLINE u64 evict_first() {
  u64 policy;
  asm("createpolicy.fractional.L2::evict_first.b64 %0;" : "=l"(policy));
  return policy;
}

/// Copies the first `bytes` of 16 and fills the rest with zeros. With 0 bytes, `from` is not touched.
TILE_INLINE void copy_async(u32 to, const void* from, u32 bytes) {
  asm volatile("cp.async.cg.shared.global.L2::128B [%0], [%1], 16, %2;" ::"r"(to), "l"(from), "r"(bytes) : "memory");
}
TILE_INLINE void copy_async(u32 to, const void* from) {
  asm volatile("cp.async.cg.shared.global.L2::128B [%0], [%1], 16;" ::"r"(to), "l"(from) : "memory");
}
TILE_INLINE void copy_async_or_zero(u32 to, const void* from, bool exists) {
  asm volatile("{.reg .pred p; setp.eq.b32 p, %2, 0; cp.async.cg.shared.global.L2::128B [%0], [%1], 16, p;}" ::"r"(to),
               "l"(from), "r"(u32{exists})
               : "memory");
}
TILE_INLINE void copy_async_or_zero(u32 to, const void* from, bool exists, u64 policy) {
  asm volatile(
      "{.reg .pred p; setp.eq.b32 p, %2, 0; cp.async.cg.shared.global.L2::cache_hint.L2::128B [%0], [%1], 16, p, "
      "%3;}" ::"r"(to),
      "l"(from), "r"(u32{exists}), "l"(policy)
      : "memory");
}
TILE_INLINE void copy_commit() { asm volatile("cp.async.commit_group;" ::: "memory"); }
template <int pending>
TILE_INLINE void copy_wait() {
  asm volatile("cp.async.wait_group %0;" ::"n"(pending) : "memory");
}

TILE_INLINE void copy_wait_all() { asm volatile("cp.async.wait_all;" ::: "memory"); }
/// Arrives at an mbarrier once this thread's copies so far have landed.
TILE_INLINE void arrive_after_copies(u32 barrier) {
  asm volatile("cp.async.mbarrier.arrive.noinc.shared.b64 [%0];" ::"r"(barrier) : "memory");
}

/// Starts to bring the 16-byte vectors that hold these bytes into L2. Before sm_90 it does nothing.
TILE_INLINE void prefetch_bytes([[maybe_unused]] const void* first, [[maybe_unused]] u32 bytes) {
#if __CUDA_ARCH__ >= 900
  const u64 address = reinterpret_cast<u64>(first);
  asm volatile("cp.async.bulk.prefetch.L2.global [%0], %1;" ::"l"(address / 16 * 16),
               "r"((static_cast<u32>(address % 16) + bytes + 15) / 16 * 16));
#endif
}

/// Sixteen bytes of shared memory, in order with other volatile accesses.
TILE_INLINE void load_volatile(float (&to)[4], const float* from) {
  asm volatile("ld.volatile.shared.v4.f32 {%0, %1, %2, %3}, [%4];"
               : "=f"(to[0]), "=f"(to[1]), "=f"(to[2]), "=f"(to[3])
               : "l"(__cvta_generic_to_shared(from))
               : "memory");
}

/// Four matrices of 8 x 8 halves. Lane 8m + r gives the address of row r of matrix m.
TILE_INLINE void ldmatrix(u32 (&to)[4], u32 row) {
  asm volatile("ldmatrix.sync.aligned.m8n8.x4.shared.b16 {%0, %1, %2, %3}, [%4];"
               : "=r"(to[0]), "=r"(to[1]), "=r"(to[2]), "=r"(to[3])
               : "r"(row)
               : "memory");
}
TILE_INLINE void ldmatrix_trans(u32 (&to)[4], u32 row) {
  asm volatile("ldmatrix.sync.aligned.m8n8.x4.trans.shared.b16 {%0, %1, %2, %3}, [%4];"
               : "=r"(to[0]), "=r"(to[1]), "=r"(to[2]), "=r"(to[3])
               : "r"(row)
               : "memory");
}
TILE_INLINE void stmatrix(u32 row, const u32 (&from)[4]) {
  asm volatile("stmatrix.sync.aligned.m8n8.x4.shared.b16 [%0], {%1, %2, %3, %4};" ::"r"(row), "r"(from[0]),
               "r"(from[1]), "r"(from[2]), "r"(from[3])
               : "memory");
}
TILE_INLINE void stmatrix_trans(u32 row, const u32 (&from)[4]) {
  asm volatile("stmatrix.sync.aligned.m8n8.x4.trans.shared.b16 [%0], {%1, %2, %3, %4};" ::"r"(row), "r"(from[0]),
               "r"(from[1]), "r"(from[2]), "r"(from[3])
               : "memory");
}

/// The transpose of such a matrix, of which each lane has a word.
TILE_INLINE u32 movmatrix(u32 word) {
  asm volatile("movmatrix.sync.aligned.m8n8.trans.b16 %0, %0;" : "+r"(word));
  return word;
}

/// Writes 16 bytes to distributed shared memory, and counts them on an mbarrier of the block that gets them.
template <class T>
TILE_INLINE void st_async(u32 to, const T* from, u32 barrier) {
  const auto word = [&](int i) {
    if constexpr (sizeof(T) == 4)
      return bit_cast<float>(from[i]);
    else
      return bit_cast<float>(static_cast<u32>(bit_cast<u64>(from[i / 2]) >> i % 2 * 32));
  };
  asm volatile(
      "st.async.weak.shared::cluster.mbarrier::complete_tx::bytes.v4.f32 [%0], {%2, %3, %4, %5}, [%1];" ::"r"(to),
      "r"(barrier), "f"(word(0)), "f"(word(1)), "f"(word(2)), "f"(word(3))
      : "memory");
}

}  // namespace tile::ptx
