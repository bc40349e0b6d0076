// What a block's radix select reads its keys from: a KeyedRow in memory, or one of these.
#pragma once

#include "top_k/keys.cuh"

namespace tilemint::kernels {

/// The composite keys that passed the filter, read as a KeyedRow is.
template <class Composite>
struct Candidates {
  using Key = Composite;
  static constexpr Index stride = 1;
  static constexpr int index_bits = 0;

  const Composite* data;
  Index cols;

  TILE_INLINE static Key key(Composite composite) { return composite; }
  TILE_INLINE static Composite composite(Key key, Index /*i*/) { return key; }
};

/// A thread's greatest radix keys, one from each of `count` interleaved shares of its elements.
template <class RadixKey, int count>
struct Maxima {
  using Key = RadixKey;
  static constexpr int index_bits = 0;

  Index cols;  ///< Their number in the whole block.
  Key keys[count];

  TILE_INLINE static Key composite(Key key, Index /*i*/) { return key; }
};

/// A whole row's radix keys in registers, at most `count` in a thread.
template <class Row, int threads, int count>
struct HeldRow {
  using Key = typename Row::Key;

  int cols;
  int index_bits;
  Key keys[count];

  TILE_INLINE explicit HeldRow(const Row& row) : cols(static_cast<int>(row.cols)), index_bits(row.index_bits) {
    typename Row::Element loaded[count];
    const auto* next = row.data + threadIdx.x * row.stride;
    TILE_UNROLL
    for (int i = 0; i < count; ++i, next += threads * row.stride) loaded[i] = has(i) ? *next : typename Row::Element{};
    TILE_UNROLL
    for (int i = 0; i < count; ++i) keys[i] = row.key(loaded[i]);
  }

  TILE_INLINE bool has(int item) const { return item * threads < cols - static_cast<int>(threadIdx.x); }
  TILE_INLINE auto composite(Key key, Index i) const {
    return typename Row::Composite{key} << index_bits | static_cast<u32>(cols - 1 - static_cast<int>(i));
  }
};

/// Calls f(radix key, index, item). The item counts a thread's keys in a batch, and is a constant once unrolled.
template <int threads, class Source, class F>
TILE_INLINE void for_each_key(const Source& source, F f) {
  using Element = detail::remove_cvref_t<decltype(*source.data)>;
  constexpr int batch = 64 / detail::max<int>(sizeof(Element), 8);
  const Index step = threads * source.stride;
  const Element* next = source.data + threadIdx.x * source.stride;
  for (Index first = threadIdx.x; first < source.cols; first += batch * threads) {
    const auto left = static_cast<int>(detail::min<Index>(source.cols - first, batch * threads));
    Element loaded[batch];
    TILE_UNROLL
    for (int i = 0; i < batch; ++i, next += step) loaded[i] = i * threads < left ? *next : Element{};
    TILE_UNROLL
    for (int i = 0; i < batch; ++i) {
      if (i * threads < left) f(source.key(loaded[i]), first + i * threads, i);
    }
  }
}

template <int threads, class Key, int count, class F>
TILE_INLINE void for_each_key(const Maxima<Key, count>& maxima, F f) {
  TILE_UNROLL
  for (int i = 0; i < count; ++i) f(maxima.keys[i], 0, i);
}

template <int threads, class Row, int count, class F>
TILE_INLINE void for_each_key(const HeldRow<Row, threads, count>& row, F f) {
  const int thread = detail::opaque(threadIdx.x);  // or else every index stays in a register from pass to pass
  TILE_UNROLL
  for (int i = 0; i < count; ++i) {
    if (i * threads >= row.cols - thread) break;
    f(row.keys[i], thread + i * threads, i);
  }
}

}  // namespace tilemint::kernels
