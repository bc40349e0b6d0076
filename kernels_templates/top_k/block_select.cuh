// Radix select by one block, for a k that fits its shared memory.
#pragma once

#include "top_k/bucket_sort.cuh"
#include "top_k/filter.cuh"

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

template <class Row, int threads>
struct BlockRadixSelect {
  using Composite = typename Row::Composite;
  using Counter = typename Row::Counter;
  static constexpr int capacity = detail::min<int>(4 * threads, 32768 / sizeof(Composite));
  static constexpr int radix_bits = threads < 256 ? 8 : 11;
  static constexpr int bins_per_thread = (1 << radix_bits) / threads;

  union {
    Counter bins[1 << radix_bits];
    Composite selected[capacity];
  };
  u32 bucket;  ///< The bin that holds the k-th greatest key.
  Counter above_bucket;
  Counter in_bucket;
  Counter gathered;

  /// Leaves the k greatest composite keys of a KeyedRow or of Candidates in `selected`, among a few others.
  template <class Source>
  TILE_INLINE void select(const Source& source, u32 k, int bits) {
    const Index few = detail::min<Index>(detail::max<u32>(2U << detail::bit_width(k - 1), threads), capacity);
    gather(source, threshold_of(source, k, bits, few).least);
  }

  /// Does the same in two reads of a long row, with no histogram of it: at least k elements reach the k-th greatest of
  /// some maxima, and seldom many more. It fails where ties, or the row's order, let too many through.
  TILE_INLINE bool select_by_maxima(const Row& row, u32 k) {
    if (2 * k > capacity || row.cols < 4 * capacity) return false;
    constexpr int count = capacity / threads;
    Maxima<typename Row::Key, count> maxima{capacity, {}};
    for_each_key(row, [&](auto key, Index /*i*/, int item) {
      maxima.keys[item % count] = detail::max(maxima.keys[item % count], key);
    });
    const Threshold threshold = threshold_of(maxima, k, Row::key_bits, k + k / 8 + 4);
    if (threshold.reaching > capacity * 5 / 8) return false;
    gather(row, threshold.least << row.index_bits);
    return gathered <= capacity;
  }

  TILE_INLINE void sort() { bucket_sort<threads, capacity>(selected, clamp<Counter>(gathered, 1, capacity)); }

 private:
  struct Threshold {
    Composite least;
    Index reaching;  ///< The number of keys that are not less, which is at least k.
  };

  /// Each pass fixes the k-th key's next digit, from the top, until `few` keys reach it. Most passes need only an
  /// element's radix key, which takes a third of the instructions.
  template <class Source>
  TILE_INLINE Threshold threshold_of(const Source& source, u32 k, int bits, Index few) {
    using Key = typename Source::Key;
    Threshold threshold{0, source.cols};
    for (Index certain = 0; threshold.reaching > few && bits > 0;) {
      const bool is_in_key = bits > source.index_bits;
      const int width = detail::min(bits - (is_in_key ? source.index_bits : 0), radix_bits);
      bits -= width;
      for (int i = threadIdx.x; i < 1 << radix_bits; i += threads) bins[i] = 0;
      __syncthreads();
      const auto count = [&](auto bin) {
        if (bin < 1U << width) atomicAdd(&bins[static_cast<u32>(bin)], Counter{1});
      };
      const auto least = static_cast<Key>(threshold.least >> source.index_bits);
      if (is_in_key) {
        const int shift = bits - source.index_bits;
        for_each_key(source, [&](Key key, Index /*i*/, int /*item*/) { count((key - least) >> shift); });
      } else {
        for_each_key(source, [&](Key key, Index i, int /*item*/) {
          if (key == least) count((source.composite(key, i) - threshold.least) >> bits);
        });
      }
      __syncthreads();
      find_bucket(k - certain);
      threshold.least |= Composite{bucket} << bits;
      certain += above_bucket;
      threshold.reaching = certain + in_bucket;
    }
    return threshold;
  }

  /// Counts the composite keys that reach the threshold, and keeps them if they fit.
  template <class Source>
  TILE_INLINE void gather(const Source& source, Composite threshold) {
    using Key = typename Source::Key;
    if (threadIdx.x == 0) gathered = 0;
    __syncthreads();
    const auto least = static_cast<Key>(threshold >> source.index_bits);
    for_each_key(source, [&](Key key, Index i, int /*item*/) {
      if (key < least) return;
      const Composite composite = source.composite(key, i);
      if (composite < threshold) return;
      selected[detail::min<Counter>(atomicAdd(&gathered, Counter{1}), capacity - 1)] = composite;
    });
    __syncthreads();
  }

  /// Calls f(radix key, index, item). The item counts a thread's keys in a batch, and is a constant once unrolled.
  template <class Source, class F>
  TILE_INLINE static void for_each_key(const Source& source, F f) {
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

  template <class Key, int count, class F>
  TILE_INLINE static void for_each_key(const Maxima<Key, count>& maxima, F f) {
    TILE_UNROLL
    for (int i = 0; i < count; ++i) f(maxima.keys[i], 0, i);
  }

  /// Scans the histogram from its top for the bin that holds the wanted-th greatest.
  TILE_INLINE void find_bucket(Counter wanted) {
    const int top = (1 << radix_bits) - 1 - threadIdx.x * bins_per_thread;
    Counter own = 0;
    for (int i = 0; i < bins_per_thread; ++i) own += bins[top - i];
    Counter above = block_scan<Plus<Counter>, threads>(own).prefix.value;
    for (int i = 0; i < bins_per_thread; above += bins[top - i++]) {
      if (above >= wanted || above + bins[top - i] < wanted) continue;
      bucket = top - i;
      above_bucket = above;
      in_bucket = bins[top - i];
    }
    __syncthreads();
  }
};

/// Selects from a row's candidates. If the filter let too few or too many through, or if there was none and `capacity`
/// is 0, it selects from the whole row.
template <class Row, int threads>
__global__ void __launch_bounds__(threads, 1024 / threads)
    block_select(Tensor<const typename Row::Element> x, bool largest, Tensor<typename Row::Element> values,
                 Tensor<typename Row::Position> indices, const void* filters, const void* candidates, Index capacity) {
  using Composite = typename Row::Composite;
  __shared__ BlockRadixSelect<Row, threads> radix;
  follow_previous_kernel();
  const auto k = static_cast<u32>(values.cols());
  for (Index row = blockIdx.x; row < x.rows(); row += gridDim.x) {
    const Row keyed(x, row, largest);
    const int bits = Row::key_bits + keyed.index_bits;
    const Index count = capacity > 0 ? static_cast<const RowFilter<Composite>*>(filters)[row].count : 0;
    if (count >= k && count <= capacity) {
      radix.select(Candidates<Composite>{static_cast<const Composite*>(candidates) + row * capacity, count}, k, bits);
    } else if (!radix.select_by_maxima(keyed, k)) {
      radix.select(keyed, k, bits);
    }
    radix.sort();
    for (u32 i = threadIdx.x; i < k; i += threads)
      keyed.emit(keyed.index_of(radix.selected[i]), values, indices, row, i);
    __syncthreads();
  }
}

}  // namespace tilemint::kernels
