// Between bytes and the two 4-bit numbers in each, of which the first is in the low bits.
#pragma once

#include "tile/product.cuh"
#include "tile/reshape.cuh"

#if TILE_ON_GPU
#include "tile/ptx/pairs.cuh"
#endif

namespace tile {
namespace detail {

template <class Nibble>
TILE_INLINE Nibble nibble_of(u8 byte, int number) {
  return bit_cast<Nibble>(static_cast<u8>(byte >> number % 2 * 4 & 15));
}

/// The scale or the zero point that is left out.
struct Absent {};

template <class To, class Nibbles, class Scale, class Zero>
TILE_INLINE auto dequantized(const Nibbles& nibbles, const Scale& scale, const Zero& zero) {
  if constexpr (is_same_v<Scale, Absent>) {
    return cast<To>(nibbles);
  } else if constexpr (is_same_v<Zero, Absent>) {
    return cast<To>(nibbles * scale);
  } else {
    return cast<To>((nibbles - zero) * scale);
  }
}

#if TILE_ON_GPU

/// Two nibbles, from bits 0 and 16 on, as a pair of 16-bit floats less a zero point. Both steps are exact.
template <class Nibble, class To>
TILE_INLINE u32 widened_nibbles(u32 nibbles, int zero) {
  constexpr bool is_f16 = is_same_v<To, f16>;
  if constexpr (is_int4<Nibble>) {
    // In the fraction of this power of two, the last place is 1.
    constexpr u32 magic = (is_f16 ? 0x6400 : 0x4300) + (is_same_v<Nibble, i4> ? 8 : 0);
    return ptx::fma_pairs<To>(ptx::and_xor(nibbles, 0x000F000F, magic * 0x10001), pack<To>(1.0F, 1.0F),
                              ((magic + zero) | 0x8000) * 0x10001);
  } else {
    const u32 tiny = (nibbles & 0x00070007) << (is_f16 ? 9 : 6) | (nibbles & 0x00080008) << 12;
    return ptx::fma_pairs<To>(tiny, is_f16 ? 0x74007400 : 0x7E807E80, 0x80008000);
  }
}

/// Works on two elements at a time. Of every 16 bytes, a lane needs each fourth.
template <class Result, class Nibble, class Bytes, class Scale, class Zero>
TILE_INLINE Result unpack_pairs(const Bytes& bytes, const Scale& scale, const Zero& zero) {
  using To = typename Result::Element;
  Result result;
  const u32 own = threadIdx.x % 4 * 0x11 + 0x40;
  each_register<Result, 8>([&](int i, int j) {
    const auto words = shared_as<Vector<u32, 4>>(bytes.address_of(Result::RowSide::coordinate(i), 2 * j));
    const u32 four =
        __byte_perm(__byte_perm(words.at[0], words.at[1], own), __byte_perm(words.at[2], words.at[3], own), 0x5410);
    static_for<0, 4>([&](int n) {
      int point = 0;
      if constexpr (!is_same_v<Zero, Absent>) point = element_at(zero, i, 0);
      u32 pair = widened_nibbles<Nibble, To>(__byte_perm(four, four >> 4, n * 0x101 + 0x400), point);
      if constexpr (!is_same_v<Scale, Absent>)
        pair = ptx::fma_pairs<To>(pair, element_at(scale, i, 0).bits * 0x10001U, 0x80008000);
      result.registers.at[i][j + 2 * n].bits = static_cast<u16>(pair);
      result.registers.at[i][j + 2 * n + 1].bits = static_cast<u16>(pair >> 16);
    });
  });
  return result;
}

#endif

}  // namespace detail

/// The tile of twice as many columns, each (number - zero) * scale. From a shared tile, it can be a left operand.
template <class Nibble, class To = Nibble, class Bytes, class Scale = detail::Absent, class Zero = detail::Absent>
TILE_INLINE auto unpack(const Bytes& bytes, const Scale& scale = {}, const Zero& zero = {}) {
  using namespace detail;
  static_assert(is_nibble<Nibble> && is_same_v<typename Bytes::Element, u8>,
                "unpack() makes u4, i4 or e2m1 from a tile of u8");
  using Block = typename Bytes::Block;
  if constexpr (is_tile<Bytes>) {
    const auto half = [&](int number) { return map([&](u8 byte) { return nibble_of<Nibble>(byte, number); }, bytes); };
    return dequantized<To>(interleave(half(0), half(1)), scale, zero);
  } else {
    using Result = TileIn<Block, To, Bytes::rows, 2 * Bytes::cols>;
    const auto one_by_one = [&] {
      const auto read = [&](Nibble none, int row, int col) {
        return row < Result::rows && col < Result::cols ? nibble_of<Nibble>(bytes.element(row, col / 2), col) : none;
      };
      return dequantized<To>(map(read, zeros<Nibble, Result::rows, Result::cols>(Block{})), scale, zero);
    };
#if TILE_ON_GPU
    if constexpr (Block::computes && is_half<To> && is_whole_fragments<Result> && Block::ColAxis::warps == 1 &&
                  Bytes::order == row_major && Broadcast<Scale>::cols == 1 && Broadcast<Zero>::cols == 1 &&
                  (is_same_v<Scale, Absent> || is_same_v<ElementOf<Scale>, To>)&&(
                      is_same_v<Zero, Absent> || (is_same_v<Nibble, u4> && is_same_v<ElementOf<Zero>, u4>))) {
      static_assert(is_same_v<decltype(one_by_one()), Result>);
      return unpack_pairs<Result, Nibble>(bytes, scale, zero);
    } else
#endif
      return one_by_one();
  }
}

/// The tile of u8 with half as many columns.
template <class Block, class Nibble, int Rows, int Cols>
TILE_INLINE auto pack(const Tile<Block, Nibble, Rows, Cols>& tile) {
  static_assert(detail::is_nibble<Nibble>, "pack() takes a tile of u4, i4 or e2m1; cast() it first");
  const auto [low, high] = deinterleave(tile);
  return map([](Nibble a, Nibble b) { return static_cast<u8>(a.bits | b.bits << 4); }, low, high);
}

}  // namespace tile
