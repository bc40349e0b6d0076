// The padding of ragged (varlen) results: the rows that no sequence has.
#pragma once

#include "attention/sequences.cuh"

namespace tilemint::kernels {

/// Which results get a value there: zeros in `out`, and minus infinity in `lse`.
enum Cleared : u32 { clears_out = 1, clears_lse = 2 };

/// Fills the tokens [begin, end) of a tensor of [1, head, token, any]. It is seldom needed, so its code is kept short.
template <class Block, class T>
TILE_INLINE void fill_tokens(Block block, const Tensor<T, 4>& tensor, int begin, int end, float value) {
  const Tensor<T, 3> part = tensor[0].slice(1, begin, end);
  const u32 across = ceil_div(static_cast<u32>(part.rows()), static_cast<u32>(Block::shape.rows));
  for (const Index item : items(block, across * part.extent(0))) {
    const auto head = static_cast<u32>(item) / across;
    const auto token = static_cast<u32>(item) % across * Block::shape.rows;
    TILE_NO_UNROLL
    for (const Index col : steps(part.cols(), 8)) store(part.at(head, token, col), full<0, 8>(block, value));
  }
}

/// With bad offsets no row can be trusted to be written, so all get NaN.
template <class Block, class Out>
TILE_INLINE void fill_padding(Block block, const IndexArray& offsets, bool are_bad, u32 cleared,
                              const Tensor<Out, 4>& out, const Tensor<f32, 4>& lse) {
  if constexpr (Block::computes) {
    const auto rows = static_cast<int>(out.rows());
    const int first = are_bad ? rows : entry_of(offsets, 0);
    const int last = are_bad ? rows : entry_of(offsets, static_cast<u32>(offsets.cols()) - 1);
    if (first == 0 && last == rows) return;
    const float nan = bit_cast<float>(0x7FC00000);
    TILE_NO_UNROLL
    for (int side = 0; side < 2; ++side) {
      const Bounds tokens = side == 0 ? Bounds{0, first} : Bounds{last, rows};
      if (are_bad || (cleared & clears_out) != 0) fill_tokens(block, out, tokens.begin, tokens.end, are_bad ? nan : 0);
      if (are_bad || (cleared & clears_lse) != 0)
        fill_tokens(block, lse, tokens.begin, tokens.end, are_bad ? nan : -infinity);
    }
  }
}

}  // namespace tilemint::kernels
