// The values of packed weights' codes and of their groups' entries.
#pragma once

#include "tile/tile.cuh"
#include "weights/config.cuh"

namespace tilemint::kernels {

using namespace tile;

template <Coding coding>
using GroupEntry =
    meta::conditional_t<coding.entry_bytes() == 1, u8, meta::conditional_t<coding.entry_bytes() == 2, u16, u32>>;

template <Coding coding>
TILE_INLINE float scale_in(u32 entry) {
  return bit_cast<tile::f16>(static_cast<u16>(coding.code == Code::e2m1 ? entry << 7 : entry));
}

template <Coding coding>
TILE_INLINE u32 zero_in(u32 entry) {
  return coding.has_zeros ? entry >> 16 : coding.middle();
}

template <Coding coding>
TILE_INLINE float value_of(u32 code, u32 zero) {
  if (coding.is_integer()) return static_cast<float>(static_cast<int>(code - zero));
  const auto bits = static_cast<u8>(code);
  return coding.code == Code::e2m1 ? float{bit_cast<e2m1>(bits)} : float{bit_cast<tile::e4m3>(bits)};
}

/// Dequantizes two weights at a time to T, f16 or bf16, in a main loop. A code's bits stand as a tiny float, which the
/// product with its scale brings into range. So each result is its weight times `unit`, rounded once; the scale is
/// rounded to T first.
template <class T, Coding coding>
class PairDecoder {
  static constexpr bool is_f16 = meta::is_same_v<T, tile::f16>;
  /// The middle of the range times a scale is exact, so one multiply-add does it all. The range of f16 is too small.
  static constexpr bool fuses = coding.is_integer() && !coding.has_zeros && !is_f16;

 public:
  static constexpr float unit = coding.code == Code::e2m1   ? 0x1p-14F
                                : coding.code == Code::e4m3 ? 0x1p-8F
                                : is_f16                    ? 0x1p-9F
                                : fuses                     ? 0x1p-21F
                                                            : 0x1p-6F;

  TILE_INLINE static u32 decode(u32 word, int pair, u32 entry) {
    const u32 scale = scale_of(entry);
    if constexpr (coding.code == Code::e4m3) {
      const u32 high = pair == 0 ? word << 8 : word;
      return fma_pairs<T>((high & 0x80008000) | (high >> (is_f16 ? 1 : 4) & (is_f16 ? 0x3F803F80 : 0x07F007F0)), scale);
    } else if constexpr (coding.code == Code::e2m1) {
      return fma_pairs<T>(tiny_floats(word, pair), scale);
    } else {
      // Every other nibble stays where it is, 16 times too large. Even in bf16's first binade, that is still linear.
      const int shift = coding.bits() == 4 ? pair % 2 * 4 : 0;
      const u32 codes = word >> pair * coding.bits() / 8 * 8 & ((1U << coding.bits()) - 1) * (0x10001 << shift);
      const u32 lift = fuses ? scale : twice(0x1p15F);
      const u32 offset = fma_pairs<T>((zero_in<coding>(entry) | 0x8000) * 0x10001, lift);
      const u32 lifted = fma_pairs<T>(codes, shift == 0 ? lift : fma_pairs<T>(lift, twice(0x1p-4F)), offset);
      return fuses ? lifted : fma_pairs<T>(lifted, scale);
    }
  }

 private:
  /// For a power of two.
  TILE_INLINE static u32 twice(float power) {
    const u32 exponent = bit_cast<u32>(power) >> 23;
    return (is_f16 ? (exponent - 112) << 10 : exponent << 7) * 0x10001;
  }

  /// As bf16 it is 2^112 times as large.
  TILE_INLINE static u32 scale_of(u32 entry) {
    if constexpr (coding.code == Code::e2m1) return is_f16 ? entry * 0x00800080 : entry * 0x00100010 + 0x70007000;
    if constexpr (is_f16) return (entry & 0xFFFF) * 0x10001;
    return pair_of<T>(scale_in<coding>(entry) * 0x1p112F, scale_in<coding>(entry) * 0x1p112F);
  }

  /// Moves the sign to the top, and the rest to the end of the exponent. No two copies in a product overlap.
  TILE_INLINE static u32 tiny_floats(u32 word, int pair) {
    const u32 rotated = word << 6 | word >> 26;
    const u32 moved = pair == 0 ? word : pair == 1 ? word << 3 : pair == 2 ? rotated : (rotated & 0x001B001B) * 0x4108;
    const u32 as_bf16 = moved & 0x81C081C0;
    return is_f16 ? as_bf16 * 9 & 0x8E008E00 : as_bf16;
  }
};

}  // namespace tilemint::kernels
