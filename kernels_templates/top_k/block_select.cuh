// Radix select by one block, for a k that fits its shared memory.
#pragma once

#include "top_k/bucket_sort.cuh"
#include "top_k/filter.cuh"
#include "top_k/sources.cuh"

namespace tilemint::kernels {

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

  /// Leaves the k greatest composite keys of a source in `selected`, among a few others.
  template <class Source>
  TILE_INLINE void select(const Source& source, u32 k, int bits) {
    const u32 few = detail::min<u32>(detail::max<u32>(2U << detail::bit_width(k - 1), threads), capacity);
    gather(source, threshold_of(source, k, bits, few).least);
  }

  /// Does the same in two reads of a long row, with no histogram of it: at least k elements reach the k-th greatest of
  /// some maxima, and seldom many more. It fails where ties, or the row's order, let too many through.
  template <class Source>
  TILE_INLINE bool select_by_maxima(const Source& row, u32 k) {
    if (2 * k > capacity || row.cols < 4 * capacity) return false;
    constexpr int count = capacity / threads;
    Maxima<typename Row::Key, count> maxima{capacity, {}};
    for_each_key<threads>(row, [&](auto key, Index /*i*/, int item) {
      maxima.keys[item % count] = detail::max(maxima.keys[item % count], key);
    });
    const Threshold threshold = threshold_of(maxima, k, Row::key_bits, k + k / 8 + 4);
    if (threshold.reaching > capacity * 5 / 8) return false;
    gather(row, threshold.least << row.index_bits);
    return gathered <= capacity;
  }

  /// Leaves the indices of exactly the k greatest in `selected`, thread after thread. That is repeatable without a
  /// sort.
  template <int count>
  TILE_INLINE void select_unsorted(const HeldRow<Row, threads, count>& row, u32 k, int bits) {
    u32 passing = 0;
    for_each_reaching(row, threshold_of(row, k, bits, k).least,
                      [&](Composite /*composite*/, int item) { passing |= 1U << item; });
    for (u32 at = block_prefix_sum<threads, u32>(__popc(passing)); passing != 0; passing &= passing - 1)
      selected[at++] = row.composite(0, threadIdx.x + (31 - __clz(passing & -passing)) * threads);
    __syncthreads();
  }

  TILE_INLINE void sort() { bucket_sort<threads, capacity>(selected, clamp<Counter>(gathered, 1, capacity)); }

  TILE_INLINE void emit(const Row& keyed, const Tensor<typename Row::Element>& values,
                        const Tensor<typename Row::Position>& indices, Index row) {
    for (u32 i = threadIdx.x; i < static_cast<u32>(values.cols()); i += threads)
      keyed.emit(keyed.index_of(selected[i]), values, indices, row, i);
    __syncthreads();
  }

  struct Threshold {
    Composite least;
    Counter reaching;  ///< The number of keys that are not less, which is at least k.
  };

  /// Each pass fixes the k-th key's next digit, from the top, until `few` keys reach it. Most passes need only an
  /// element's radix key, which takes a third of the instructions.
  template <class Source>
  TILE_INLINE Threshold threshold_of(const Source& source, u32 k, int bits, u32 few) {
    using Key = typename Source::Key;
    Threshold threshold{0, static_cast<Counter>(source.cols)};
    for (Counter certain = 0; threshold.reaching > few && bits > 0;) {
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
        for_each_key<threads>(source, [&](Key key, Index /*i*/, int /*item*/) { count((key - least) >> shift); });
      } else {
        for_each_key<threads>(source, [&](Key key, Index i, int /*item*/) {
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

 private:
  /// Calls f(composite key, item) for those that reach the threshold.
  template <class Source, class F>
  TILE_INLINE static void for_each_reaching(const Source& source, Composite threshold, F f) {
    using Key = typename Source::Key;
    const auto least = static_cast<Key>(threshold >> source.index_bits);
    for_each_key<threads>(source, [&](Key key, Index i, int item) {
      if (key < least) return;
      const Composite composite = source.composite(key, i);
      if (composite >= threshold) f(composite, item);
    });
  }

  /// Counts the composite keys that reach the threshold, and keeps them if they fit.
  template <class Source>
  TILE_INLINE void gather(const Source& source, Composite threshold) {
    if (threadIdx.x == 0) gathered = 0;
    __syncthreads();
    for_each_reaching(source, threshold, [&](Composite composite, int /*item*/) {
      selected[detail::min<Counter>(atomicAdd(&gathered, Counter{1}), capacity - 1)] = composite;
    });
    __syncthreads();
  }

  /// Scans the histogram from its top for the bin that holds the wanted-th greatest.
  TILE_INLINE void find_bucket(Counter wanted) {
    const int top = (1 << radix_bits) - 1 - threadIdx.x * bins_per_thread;
    Counter own = 0;
    for (int i = 0; i < bins_per_thread; ++i) own += bins[top - i];
    Counter above = block_prefix_sum<threads>(own);
    for (int i = 0; i < bins_per_thread; above += bins[top - i++]) {
      if (above >= wanted || above + bins[top - i] < wanted) continue;
      bucket = top - i;
      above_bucket = above;
      in_bucket = bins[top - i];
    }
    __syncthreads();
  }
};

/// 1024 threads on a multiprocessor have 64 registers each, which some kernels would spill from.
constexpr int resident_blocks(int threads, bool needs_more) {
  return ((needs_more ? 768 : 1024) + threads - 1) / threads;
}

/// Selects from a row's candidates. If the filter let too few or too many through, or if there was none and `capacity`
/// is 0, it selects from the whole row.
template <class Row, int threads>
__global__ void __launch_bounds__(threads, resident_blocks(threads, sizeof(typename Row::Composite) > 8))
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
    radix.emit(keyed, values, indices, row);
  }
}

/// Selects from a row of at most `items` elements a thread, which it reads once. There is a block for each row.
template <class Row, int threads, int items, bool sorts>
__global__ void __launch_bounds__(threads, resident_blocks(threads, sorts&& items > 8))
    held_select(Tensor<const typename Row::Element> x, bool largest, Tensor<typename Row::Element> values,
                Tensor<typename Row::Position> indices) {
  __shared__ BlockRadixSelect<Row, threads> radix;
  follow_previous_kernel();
  const auto k = static_cast<u32>(values.cols());
  const Row keyed(x, blockIdx.x, largest);
  const HeldRow<Row, threads, items> held(keyed);
  const int bits = Row::key_bits + keyed.index_bits;
  if constexpr (sorts) {
    if (items <= 8 || !radix.select_by_maxima(held, k)) radix.select(held, k, bits);
    radix.sort();
  } else {
    radix.select_unsorted(held, k, bits);
  }
  radix.emit(keyed, values, indices, blockIdx.x);
}

}  // namespace tilemint::kernels
