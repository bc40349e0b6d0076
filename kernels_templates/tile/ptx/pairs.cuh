// Arithmetic on the two 16-bit halves of a word.
#pragma once

#include "tile/core/types.cuh"

namespace tile::ptx {

template <class Half>
TILE_INLINE u32 fma_pairs(u32 a, u32 b, u32 c) {
  u32 result;
  if constexpr (detail::is_same_v<Half, f16>) {
    asm("fma.rn.f16x2 %0, %1, %2, %3;" : "=r"(result) : "r"(a), "r"(b), "r"(c));
  } else {
    asm("fma.rn.bf16x2 %0, %1, %2, %3;" : "=r"(result) : "r"(a), "r"(b), "r"(c));
  }
  return result;
}

/// The two fp8 values in half 0 or 1 of a word as a pair of 16-bit floats, which is exact.
template <class Half, class Fp8>
TILE_INLINE u32 from_fp8_pair(u32 four, int half) {
  u32 pair = __byte_perm(four, 0, half == 0 ? 0x1404 : 0x3424);
  if constexpr (detail::is_same_v<Fp8, e4m3> && __CUDA_ARCH__ >= 890) {
    // The instruction can select a half, but ptxas sees that only in this spelling.
    u16 halves[2];
    asm("mov.b32 {%0, %1}, %2;" : "=h"(halves[0]), "=h"(halves[1]) : "r"(four));
    asm("cvt.rn.f16x2.e4m3x2 %0, %1;" : "=r"(pair) : "h"(halves[half]));
  } else if constexpr (detail::is_same_v<Fp8, e4m3>) {
    pair = fma_pairs<f16>(convert::fp8_as_f16<3>(pair), 0x5C005C00, 0x80008000);  // times 256
  }
  if constexpr (detail::is_same_v<Half, f16>) return pair;
  return convert::to_bf16_pair(convert::from_f16(static_cast<u16>(pair)),
                               convert::from_f16(static_cast<u16>(pair >> 16)));
}

/// (a & b) ^ c in one instruction. With two constants, the compiler would take two.
TILE_INLINE u32 and_xor(u32 a, u32 b, u32 c) {
  asm("lop3.b32 %0, %0, %1, %2, 0x6A;" : "+r"(a) : "r"(b), "r"(c));
  return a;
}

}  // namespace tile::ptx
