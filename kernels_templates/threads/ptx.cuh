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

}  // namespace tilemint::kernels
