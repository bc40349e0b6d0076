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
  u32 gathered;

  /// Leaves the k greatest composite keys of a KeyedRow or of Candidates in `selected`, among a few others. Most
  /// passes need only an element's radix key, which takes a third of the instructions.
  template <class Source>
  TILE_INLINE void select(const Source& source, u32 k, int bits) {
    using Key = conditional_t<sizeof(typename Source::Key) < 4, u32, typename Source::Key>;
    // Each pass fixes the k-th key's next digit, from the top, until the keys that reach it are few enough to sort.
    const Index few = detail::min<Index>(detail::max<u32>(2U << detail::bit_width(k - 1), threads), capacity);
    Composite prefix = 0;
    Index certain = 0;
    for (Index candidates = source.cols; candidates > few && bits > 0;) {
      const bool is_in_key = bits > source.index_bits;
      const int width = detail::min(bits - (is_in_key ? source.index_bits : 0), radix_bits);
      bits -= width;
      for (int i = threadIdx.x; i < 1 << radix_bits; i += threads) bins[i] = 0;
      __syncthreads();
      const auto count = [&](auto bin) {
        if (bin < 1U << width) atomicAdd(&bins[static_cast<u32>(bin)], Counter{1});
      };
      const auto least = static_cast<Key>(prefix >> source.index_bits);
      if (is_in_key) {
        for_each_key(source, [&](Key key, Index /*i*/) { count((key - least) >> (bits - source.index_bits)); });
      } else {
        for_each_key(source, [&](Key key, Index i) {
          if (key == least) count((source.composite(key, i) - prefix) >> bits);
        });
      }
      __syncthreads();
      find_bucket(k - certain);
      prefix |= Composite{bucket} << bits;
      certain += above_bucket;
      candidates = certain + in_bucket;
    }

    if (threadIdx.x == 0) gathered = 0;
    __syncthreads();
    for_each_key(source, [&, least = static_cast<Key>(prefix >> source.index_bits)](Key key, Index i) {
      if (key < least) return;
      const Composite composite = source.composite(key, i);
      if (composite >= prefix) selected[detail::min<u32>(atomicAdd(&gathered, 1U), capacity - 1)] = composite;
    });
    __syncthreads();
  }

  TILE_INLINE void sort() { bucket_sort<threads, capacity>(selected, clamp<u32>(gathered, 1, capacity)); }

 private:
  /// Calls f(radix key, index).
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
        if (i * threads < left) f(source.key(loaded[i]), first + i * threads);
      }
    }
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
    } else {
      radix.select(keyed, k, bits);
    }
    radix.sort();
    for (u32 i = threadIdx.x; i < k; i += threads)
      keyed.emit(keyed.index_of(radix.selected[i]), values, indices, row, i);
    __syncthreads();
  }
}

}  // namespace tilemint::kernels
