// Sorts a few composite keys in shared memory, the greatest first.
#pragma once

#include "top_k/keys.cuh"

namespace tilemint::kernels {

/// The keys are in shared memory, with room for a power of two of them. It begins and ends with a barrier.
template <class Composite>
TILE_INLINE void bitonic_sort(Composite* keys, u32 count) {
  const u32 padded = 1U << detail::bit_width(count - 1);
  for (u32 i = count + threadIdx.x; i < padded; i += blockDim.x) keys[i] = 0;
  __syncthreads();
  for (u32 size = 2; size <= padded; size *= 2) {
    for (u32 gap = size / 2; gap > 0; gap /= 2) {
      for (u32 pair = threadIdx.x; pair < padded / 2; pair += blockDim.x) {
        const u32 i = 2 * pair - (pair & (gap - 1));
        const Composite a = keys[i];
        const Composite b = keys[i + gap];
        if ((a < b) != ((i & size) == 0)) continue;
        keys[i] = b;
        keys[i + gap] = a;
      }
      // A warp's pairs stay within its own 64 keys while the gap is at most 32.
      if (gap > 32 || (gap == 1 && (size >= 64 || size == padded))) {
        __syncthreads();
      } else {
        __syncwarp();
      }
    }
  }
}

}  // namespace tilemint::kernels
