// All the PTX that the thread-level kernels use. The tests that run them on the CPU replace this one file.
#pragma once

#include "tile/ptx/atomic.cuh"
#include "tile/ptx/shared.cuh"
#include "tile/ptx/sync.cuh"
#include "tile/tile.cuh"

namespace tilemint::kernels {

using namespace tile;
using detail::follow_previous_kernel;
using detail::prefetch_parameters;
using detail::Vector;

/// Like follow_previous_kernel(), for a kernel so short that the next one should start before it may.
TILE_INLINE void lead_next_kernel() {
  if constexpr (detail::has_dependent_launch) {
    ptx::allow_next_kernel();
    ptx::wait_for_previous_kernel();
  }
}

/// A word that differs from call to call. The global timer alone ticks too seldom for that.
TILE_INLINE u64 clock_entropy() { return ptx::nanoseconds() << 24 ^ static_cast<u64>(clock64()); }

/// Adds the products of four unsigned bytes and four signed ones. CUDA's __dp4a does not mix the two.
TILE_INLINE int dp4a(u32 unsigned_bytes, u32 signed_bytes, int sum) {
  asm("dp4a.u32.s32 %0, %1, %2, %0;" : "+r"(sum) : "r"(unsigned_bytes), "r"(signed_bytes));
  return sum;
}

/// The launch's dynamic shared memory.
template <class T>
TILE_INLINE T* dynamic_shared() {
  extern __shared__ Vector<u32, 4> shared_words[];
  return reinterpret_cast<T*>(shared_words);
}

/// cp.async of 4 or 8 bytes.
template <class T>
TILE_INLINE void copy_element_async(T* to_shared, const T* from) {
  const auto to = static_cast<u32>(__cvta_generic_to_shared(to_shared));
  asm volatile("cp.async.ca.shared.global [%0], [%1], %2;" ::"r"(to), "l"(from), "n"(sizeof(T)) : "memory");
}

/// d = a * b^T + c, on the tensor cores. Lane 4 r + q has columns 2 q and 2 q + 1 of row r of each; and after them, in
/// all but b, those of row r + 8.
TILE_INLINE void multiply_add_16x8x8(f64 (&d)[4], const f64 (&a)[4], const f64 (&b)[2], const f64 (&c)[4]) {
#if __CUDA_ARCH__ >= 900
  asm("mma.sync.aligned.m16n8k8.row.col.f64.f64.f64.f64 {%0, %1, %2, %3}, {%4, %5, %6, %7}, {%8, %9}, {%10, %11, %12, "
      "%13};"
      : "=d"(d[0]), "=d"(d[1]), "=d"(d[2]), "=d"(d[3])
      : "d"(a[0]), "d"(a[2]), "d"(a[1]), "d"(a[3]), "d"(b[0]), "d"(b[1]), "d"(c[0]), "d"(c[1]), "d"(c[2]), "d"(c[3]));
#else
  TILE_UNROLL
  for (int i = 0; i < 4; ++i) {
    const int first = i / 2 * 2;
    const f64* const sum = i == first ? c : d;
    asm("mma.sync.aligned.m8n8k4.row.col.f64.f64.f64.f64 {%0, %1}, {%2}, {%3}, {%4, %5};"
        : "=d"(d[first]), "=d"(d[first + 1])
        : "d"(a[i]), "d"(b[i % 2]), "d"(sum[first]), "d"(sum[first + 1]));
  }
#endif
}

/// The same number, but a zero is positive, and so is a NaN, whose other bits are all ones.
TILE_INLINE f32 canonical(f32 value) {
  asm("add.rn.f32 %0, %0, 0f00000000;" : "+f"(value));
  return value;
}

/// Keeps the compiler from merging branches that differ only in their registers into one that indexes local memory.
template <class T>
TILE_INLINE void keep_in_register(T& value) {
  if constexpr (sizeof(T) == 8) {
    asm volatile("" : "+d"(value));
  } else {
    asm volatile("" : "+f"(value));
  }
}

/// A bit for each lane with this lane's byte. Eight votes take less time than match.any does on so many values.
TILE_INLINE u32 lanes_with_same_byte(u32 byte) {
  u32 alike[8];
  TILE_UNROLL
  for (int bit = 0; bit < 8; ++bit) {
    asm volatile(
        "{ .reg .pred is_set; and.b32 %0, %1, %2; setp.ne.u32 is_set, %0, 0;\n"
        "vote.sync.ballot.b32 %0, is_set, -1; @!is_set not.b32 %0, %0; }"
        : "=r"(alike[bit])
        : "r"(byte), "r"(1U << bit));
  }
  // ptxas would take them two at a time.
  const auto all_three = [](u32 first, u32 second, u32 third) {
    asm("lop3.b32 %0, %0, %1, %2, 0x80;" : "+r"(first) : "r"(second), "r"(third));
    return first;
  };
  return all_three(all_three(alike[0], alike[1], alike[2]), all_three(alike[3], alike[4], alike[5]), alike[6]) &
         alike[7];
}

/// The same address in global memory. The compiler no longer knows its parts, and so adds an index in one instruction.
template <class T>
TILE_INLINE T* as_base(T* address) {
  asm("" : "+l"(address));
  __builtin_assume(__isGlobal(address));
  return address;
}

}  // namespace tilemint::kernels
