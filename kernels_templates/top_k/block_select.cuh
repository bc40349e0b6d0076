// Radix select by one block, for a k that fits its shared memory.
#pragma once

#include "top_k/bucket_sort.cuh"
#include "top_k/filter.cuh"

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
  u32 gathered;

  /// Leaves the k greatest of key_at(0), ..., key_at(count - 1) in `selected`, among a few others.
  template <class KeyAt>
  TILE_INLINE void select(KeyAt key_at, Index count, u32 k, int bits) {
    // Each pass fixes the k-th key's next digit, from the top, until the keys that reach it are few enough to sort.
    const Index few = detail::min<Index>(detail::max<u32>(2U << detail::bit_width(k - 1), threads), capacity);
    Composite prefix = 0;
    Index certain = 0;
    for (Index candidates = count; candidates > few && bits > 0;) {
      const int width = detail::min(bits, radix_bits);
      bits -= width;
      for (int i = threadIdx.x; i < 1 << radix_bits; i += threads) bins[i] = 0;
      __syncthreads();
      for_each_key(key_at, count, [&](Composite key) {
        const Composite bin = (key - prefix) >> bits;
        if (bin < 1U << width) atomicAdd(&bins[static_cast<u32>(bin)], Counter{1});
      });
      __syncthreads();
      find_bucket(k - certain);
      prefix |= Composite{bucket} << bits;
      certain += above_bucket;
      candidates = certain + in_bucket;
    }

    if (threadIdx.x == 0) gathered = 0;
    __syncthreads();
    for_each_key(key_at, count, [&](Composite key) {
      if (key >= prefix) selected[detail::min<u32>(atomicAdd(&gathered, 1U), capacity - 1)] = key;
    });
    __syncthreads();
  }

  TILE_INLINE void sort() { bucket_sort<threads, capacity>(selected, clamp<u32>(gathered, 1, capacity)); }

 private:
  template <class KeyAt, class F>
  TILE_INLINE static void for_each_key(KeyAt key_at, Index count, F f) {
    constexpr int batch = 64 / sizeof(Composite);
    for (Index first = threadIdx.x; first < count; first += batch * threads) {
      Composite loaded[batch];
      TILE_UNROLL
      for (int i = 0; i < batch; ++i) loaded[i] = key_at(detail::min(first + i * threads, count - 1));
      TILE_UNROLL
      for (int i = 0; i < batch; ++i) {
        if (first + i * threads < count) f(loaded[i]);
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
      const auto candidate = [&](Index i) { return static_cast<const Composite*>(candidates)[row * capacity + i]; };
      radix.select(candidate, count, k, bits);
    } else {
      radix.select(keyed, x.cols(), k, bits);
    }
    radix.sort();
    for (u32 i = threadIdx.x; i < k; i += threads)
      keyed.emit(keyed.index_of(radix.selected[i]), values, indices, row, i);
    __syncthreads();
  }
}

}  // namespace tilemint::kernels
