// An element's rank joins its key with its index, counted from the end. No two in a row are equal, and the greatest
// wins.
#pragma once

#include "threads/order.cuh"

namespace tilemint::kernels {

/// A `huge` row has 2^32 elements or more.
template <class T, class I, bool huge>
struct Ranking {
  using Element = T;
  using Position = I;
  using Key = KeyOf<T>;
  using Rank = conditional_t<huge || sizeof(T) == 8, unsigned __int128, u64>;
  using Tally = conditional_t<huge, u64, u32>;
  static constexpr int key_bits = 8 * sizeof(T);

  const T* data;
  Index stride;
  Index cols;
  Key flip;
  int index_bits;

  TILE_INLINE Ranking(const Tensor<const T>& x, Index row, bool largest)
      : data(x.data + row * x.strides[0]),
        stride(x.strides[1]),
        cols(x.cols()),
        flip(largest ? 0 : last_key<T>),
        index_bits(64 - __clzll(cols - 1)) {}

  TILE_INLINE Key key(T value) const { return key_of(value) ^ flip; }
  TILE_INLINE Key key_at(Index i) const { return key(data[i * stride]); }
  TILE_INLINE Rank rank(Key key, Index i) const { return Rank{key} << index_bits | static_cast<u64>(cols - 1 - i); }
  TILE_INLINE Rank operator()(Index i) const { return rank(key_at(i), i); }
  TILE_INLINE Index index_of(Rank rank) const {
    return cols - 1 - static_cast<Index>(static_cast<u64>(rank) & ((u64{1} << index_bits) - 1));
  }

  /// The value is read again, since its key has lost the sign of a zero and the bits of a NaN.
  TILE_INLINE void emit(Index i, const Tensor<T>& values, const Tensor<I>& indices, Index row, Index place) const {
    values.data[row * values.strides[0] + place * values.strides[1]] = data[i * stride];
    indices.data[row * indices.strides[0] + place * indices.strides[1]] = static_cast<I>(i);
  }
};

/// Sorts `count` ranks in shared memory, the greatest first. There is room for a power of two of them. It begins and
/// ends with a barrier.
template <class Rank>
TILE_INLINE void sort_in_block(Rank* ranks, u32 count) {
  const u32 padded = 1U << detail::bit_width(count - 1);
  for (u32 i = count + threadIdx.x; i < padded; i += blockDim.x) ranks[i] = 0;
  __syncthreads();
  for (u32 size = 2; size <= padded; size *= 2) {
    for (u32 gap = size / 2; gap > 0; gap /= 2) {
      for (u32 pair = threadIdx.x; pair < padded / 2; pair += blockDim.x) {
        const u32 i = 2 * pair - (pair & (gap - 1));
        const Rank a = ranks[i];
        const Rank b = ranks[i + gap];
        if ((a < b) != ((i & size) == 0)) continue;
        ranks[i] = b;
        ranks[i + gap] = a;
      }
      // A warp's pairs stay within its own 64 ranks while the gap is at most 32.
      if (gap > 32 || (gap == 1 && (size >= 64 || size == padded))) {
        __syncthreads();
      } else {
        __syncwarp();
      }
    }
  }
}

}  // namespace tilemint::kernels
