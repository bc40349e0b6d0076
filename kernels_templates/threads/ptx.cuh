// All the PTX that the thread-level kernels use. The tests that run them on the CPU replace this one file.
#pragma once

#include "tile/ptx/atomic.cuh"
#include "tile/ptx/shared.cuh"
#include "tile/tile.cuh"

namespace tilemint::kernels {

using namespace tile;
using detail::follow_previous_kernel;

/// Adds the products of four unsigned bytes and four signed ones. CUDA's __dp4a does not mix the two.
TILE_INLINE int dp4a(u32 unsigned_bytes, u32 signed_bytes, int sum) {
  asm("dp4a.u32.s32 %0, %1, %2, %0;" : "+r"(sum) : "r"(unsigned_bytes), "r"(signed_bytes));
  return sum;
}

}  // namespace tilemint::kernels
