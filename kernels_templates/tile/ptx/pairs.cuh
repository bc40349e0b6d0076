// Arithmetic on the two 16-bit halves of a word.
#pragma once

#include "tile/core/types.cuh"

namespace tile::ptx {

template <class Half>
TILE_INLINE u32 fma_pairs(u32 a, u32 b, u32 c) {
  if constexpr (detail::is_same_v<Half, f16>) {
    asm("fma.rn.f16x2 %0, %0, %1, %2;" : "+r"(a) : "r"(b), "r"(c));
  } else {
    asm("fma.rn.bf16x2 %0, %0, %1, %2;" : "+r"(a) : "r"(b), "r"(c));
  }
  return a;
}

/// (a & b) ^ c in one instruction. With two constants, the compiler would take two.
TILE_INLINE u32 and_xor(u32 a, u32 b, u32 c) {
  asm("lop3.b32 %0, %0, %1, %2, 0x6A;" : "+r"(a) : "r"(b), "r"(c));
  return a;
}

}  // namespace tile::ptx
