// Float conversions for the host, rounding to nearest even as the GPU does.
#pragma once

#include <cmath>

#include "tile/core/meta.cuh"

namespace tile::convert {

inline unsigned to_bf16(float value) {
  if (std::isnan(value)) return 0x7FFF;
  const auto bits = bit_cast<unsigned>(value);
  return (bits + 0x7FFF + (bits >> 16 & 1)) >> 16;
}

inline unsigned to_f16(float value) {
  if (std::isnan(value)) return 0x7FFF;
  const unsigned sign = std::signbit(value) ? 0x8000 : 0;
  const float size = std::fabs(value);
  if (size >= 65520.0F) return sign | 0x7C00;
  // Counts units in the last place. A carry out of the mantissa lands in the exponent, where it belongs.
  const int exponent = size < 0x1p-14F ? -14 : std::ilogb(size);
  const auto units = static_cast<unsigned>(std::nearbyint(std::ldexp(size, 10 - exponent)));
  return sign | ((static_cast<unsigned>(exponent + 14) << 10) + units);
}

/// Ties go away from zero here, as they do on the GPU.
inline unsigned to_tf32(float value) {
  return std::isnan(value) ? 0x7FFFE000 : (bit_cast<unsigned>(value) + 0x1000) & ~0x1FFFU;
}

inline unsigned to_bf16_pair(float low, float high) { return to_bf16(low) | to_bf16(high) << 16; }
inline unsigned to_f16_pair(float low, float high) { return to_f16(low) | to_f16(high) << 16; }

inline float from_f16(unsigned short bits) {
  const int exponent = bits >> 10 & 31;
  const int mantissa = bits & 1023;
  float size = std::ldexp(static_cast<float>(mantissa), -24);
  if (exponent > 0) size = std::ldexp(static_cast<float>(1024 + mantissa), exponent - 25);
  if (exponent == 31) size = mantissa == 0 ? HUGE_VALF : NAN;
  return (bits & 0x8000) != 0 ? -size : size;
}

}  // namespace tile::convert
