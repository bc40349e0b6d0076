// What top-k orders by. A composite key is an element's radix key, followed by its index counted from the row's end.
// No two in a row are equal, and the greatest wins, so among ties the lowest index does.
#pragma once

#include "threads/keys.cuh"

namespace tilemint::kernels {

/// A `huge` row has 2^32 elements or more.
template <class T, class I, bool huge>
struct KeyedRow {
  using Element = T;
  using Position = I;
  using Key = KeyOf<T>;
  using Composite = conditional_t<huge || sizeof(T) == 8, unsigned __int128, u64>;
  using Counter = conditional_t<huge, u64, u32>;
  static constexpr int key_bits = 8 * sizeof(T);

  const T* data;
  Index stride;
  Index cols;
  Key flip;
  int index_bits;

  TILE_INLINE KeyedRow(const Tensor<const T>& x, Index row, bool largest)
      : data(x.data + row * x.strides[0]),
        stride(x.strides[1]),
        cols(x.cols()),
        flip(largest ? 0 : max_key<T>),
        index_bits(64 - __clzll(cols - 1)) {}

  TILE_INLINE Key key(T value) const { return key_of(value) ^ flip; }
  TILE_INLINE Key key_at(Index i) const { return key(data[i * stride]); }
  TILE_INLINE Composite composite(Key key, Index i) const {
    return Composite{key} << index_bits | static_cast<u64>(cols - 1 - i);
  }
  TILE_INLINE Composite operator()(Index i) const { return composite(key_at(i), i); }
  TILE_INLINE Index index_of(Composite composite) const {
    return cols - 1 - static_cast<Index>(static_cast<u64>(composite) & ((u64{1} << index_bits) - 1));
  }

  /// The value is read again, since its key has lost the sign of a zero and the bits of a NaN.
  TILE_INLINE void emit(Index i, const Tensor<T>& values, const Tensor<I>& indices, Index row, Index rank) const {
    values.data[row * values.strides[0] + rank * values.strides[1]] = data[i * stride];
    indices.data[row * indices.strides[0] + rank * indices.strides[1]] = static_cast<I>(i);
  }
};

}  // namespace tilemint::kernels
