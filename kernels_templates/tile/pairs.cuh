// Pairs of 16-bit floats in one word, with which a main loop dequantizes two weights in each instruction.
#pragma once

#include "tile/reshape.cuh"

#if TILE_ON_GPU
#include "tile/ptx/pairs.cuh"
#endif

namespace tile {

/// The word with these two as f16 or bf16, the first in its low half.
template <class Half>
TILE_INLINE u32 pair_of(float low, float high) {
  static_assert(detail::is_half<Half>, "a pair is of f16 or bf16");
  return detail::pack<Half>(low, high);
}

/// a * b + c in each half, which is rounded once. Subnormal numbers count as they are.
template <class Half>
TILE_INLINE u32 fma_pairs(u32 a, u32 b, u32 c = 0x80008000) {
  static_assert(detail::is_half<Half>, "a pair is of f16 or bf16");
#if TILE_ON_GPU
  return ptx::fma_pairs<Half>(a, b, c);
#else
  const auto in_half = [&](int shift) {
    const auto number = [&](u32 word) -> float { return bit_cast<Half>(static_cast<u16>(word >> shift)); };
    return std::fma(number(a), number(b), number(c));
  };
  return pair_of<Half>(in_half(0), in_half(16));
#endif
}

/// Makes `count` pairs from each word of a tile in the layout of deinterleave(), and so a left operand with no move
/// between threads. Word 4 c + t gives the columns 8 (count c + j) + 2 t and the next, for each j below `count`. They
/// are f(word, j, 8 (count c + j), values...), with a value from each column or scalar among the operands.
template <class Half, int count, class F, class Block, int Rows, int Cols, class... Operands>
TILE_INLINE auto expand_pairs(F f, const Tile<Block, u32, Rows, Cols>& words, const Operands&... operands) {
  using namespace detail;
  static_assert(
      is_half<Half> && !Block::streaming && Block::layout.run == 1 && Block::Signature::whole_rows && Cols % 8 == 0,
      "expand_pairs() makes f16 or bf16 from a multiple of 8 words in the layout of deinterleave(), in a kernel with "
      "whole_rows");
  static_assert(((Broadcast<Operands>::cols == 1) && ...), "the operands of expand_pairs() are columns or scalars");
  using Result = Tile<WithRun<Block, 2>, Half, Rows, 2 * count * Cols>;
  constexpr int lanes = TILE_ON_GPU ? 1 : 4;  // of the four, those whose words a thread has
  Result result{};
  if constexpr (Block::computes) {
    each_register<Result, 2>([&](int i, int j) {
      const int eight = j / 2 / lanes;
      const u32 word = words.registers.at[i][eight / count * lanes + j / 2 % lanes];
      const u32 pair = f(word, eight % count, 8 * eight, element_at(operands, i, 0)...);
      result.registers.at[i][j].bits = static_cast<u16>(pair);
      result.registers.at[i][j + 1].bits = static_cast<u16>(pair >> 16);
    });
  }
  return result;
}

}  // namespace tile
