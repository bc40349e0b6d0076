// The warp-wide product of sm_80 and later.
#pragma once

#include "tile/core/types.cuh"

namespace tile::ptx {

/// Adds a product of 16 x 8, 32 bytes deep, to the two pairs of columns at `top` (row lane/4) and `bottom` (8 rows on).
template <class T>
TILE_INLINE void mma(float* top, float* bottom, const u32 (&a)[4], u32 b0, u32 b1) {
#define TILE_MMA(types)                                                                                     \
  asm volatile("mma.sync.aligned." types " {%0, %1, %2, %3}, {%4, %5, %6, %7}, {%8, %9}, {%0, %1, %2, %3};" \
               : "+f"(top[0]), "+f"(top[1]), "+f"(bottom[0]), "+f"(bottom[1])                               \
               : "r"(a[0]), "r"(a[1]), "r"(a[2]), "r"(a[3]), "r"(b0), "r"(b1))
  if constexpr (detail::same<T, bf16>) {
    TILE_MMA("m16n8k16.row.col.f32.bf16.bf16.f32");
  } else if constexpr (detail::same<T, tf32>) {
    TILE_MMA("m16n8k8.row.col.f32.tf32.tf32.f32");
  } else {
    TILE_MMA("m16n8k16.row.col.f32.f16.f16.f32");
  }
#undef TILE_MMA
}

}  // namespace tile::ptx
