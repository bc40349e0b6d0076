// Conversions of the 8- and 4-bit floats, on a GPU and on the host.
#pragma once

#include "tile/core/meta.cuh"

namespace tile::convert {

/// Rounds to nearest even, and gives the greatest finite value for any that is greater.
template <int fraction_bits>
TILE_INLINE unsigned char to_fp8(float value) {
#if TILE_ON_GPU && __CUDA_ARCH__ >= 890
  unsigned short pair;
  if constexpr (fraction_bits == 3) {
    asm("cvt.rn.satfinite.e4m3x2.f32 %0, %1, %1;" : "=h"(pair) : "f"(value));
  } else {
    asm("cvt.rn.satfinite.e5m2x2.f32 %0, %1, %1;" : "=h"(pair) : "f"(value));
  }
  return static_cast<unsigned char>(pair);
#else
  constexpr unsigned least_exponent = 127 - (fraction_bits == 3 ? 6 : 14);
  const auto bits = bit_cast<unsigned>(value);
  if ((bits & 0x7FFFFFFF) > 0x7F800000) return 0x7F;
  const float size = detail::min(bit_cast<float>(bits & 0x7FFFFFFF), fraction_bits == 3 ? 448.0F : 57344.0F);
  const unsigned exponent = detail::max(bit_cast<unsigned>(size) >> 23, least_exponent);
  // Adding this float leaves the units in the last place in its low bits. A carry out of them belongs in the exponent.
  const unsigned rounder = (exponent + 23 - fraction_bits) << 23;
  const unsigned units = bit_cast<unsigned>(size + bit_cast<float>(rounder)) - rounder;
  return static_cast<unsigned char>((bits >> 24 & 0x80) | (((exponent - least_exponent) << fraction_bits) + units));
#endif
}

/// The bits of an f16 with the value of an e5m2, or with 1/256 of that of an e4m3; for one in each half's high byte.
template <int fraction_bits>
TILE_INLINE unsigned fp8_as_f16(unsigned high_bytes) {
  if constexpr (fraction_bits == 2) return high_bytes;
  const unsigned sizes = (high_bytes & 0x7F007F00) >> 1;
  const unsigned nans = (sizes + 0x00800080) & 0x40004000;
  return (high_bytes & 0x80008000) | sizes | nans;
}

/// The least power of two that is not less than the value's magnitude. Above 2^127 it is NaN.
TILE_INLINE unsigned char to_e8m0(float value) {
  const unsigned size = bit_cast<unsigned>(value) & 0x7FFFFFFF;
  return static_cast<unsigned char>(size <= 0x400000 ? 0 : detail::min((size + 0x7FFFFF) >> 23, 255U));
}

/// The first code and the last, 2^-127 and NaN, each have the top bit of the fraction set.
TILE_INLINE float from_e8m0(unsigned code) { return bit_cast<float>(code << 23 | (code - 1 >= 254 ? 0x400000 : 0)); }

/// Rounds to nearest even, among 0, 0.5, 1, 1.5, 2, 3, 4 and 6. There is no NaN, which becomes 6.
TILE_INLINE unsigned char to_e2m1(float value) {
  const float size = ::fabsf(value);
  const int code = 7 - (size <= 5) - (size < 3.5F) - (size <= 2.5F) - (size < 1.75F) - (size <= 1.25F) -
                   (size < 0.75F) - (size <= 0.25F);
  return static_cast<unsigned char>(code | (size == size && bit_cast<int>(value) < 0 ? 8 : 0));
}

TILE_INLINE float from_e2m1(unsigned code) {
  const unsigned size = code & 7;
  return bit_cast<float>((code & 8) << 28 | (size < 2 ? size * 0x3F000000 : (size + 252) << 22));
}

}  // namespace tile::convert
