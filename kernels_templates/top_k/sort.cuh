// Sorts composite keys, the greatest first: a bitonic sort within a block, and a merge sort of such runs.
#pragma once

#include "top_k/keys.cuh"

namespace tilemint::kernels {

/// The keys are in shared memory, with room for a power of two of them. It begins and ends with a barrier.
template <class Composite>
TILE_INLINE void bitonic_sort(Composite* keys, u32 count) {
  const u32 padded = 1U << detail::bit_width(count - 1);
  for (u32 i = count + threadIdx.x; i < padded; i += blockDim.x) keys[i] = 0;
  __syncthreads();
  for (u32 size = 2; size <= padded; size *= 2) {
    for (u32 gap = size / 2; gap > 0; gap /= 2) {
      for (u32 pair = threadIdx.x; pair < padded / 2; pair += blockDim.x) {
        const u32 i = 2 * pair - (pair & (gap - 1));
        const Composite a = keys[i];
        const Composite b = keys[i + gap];
        if ((a < b) != ((i & size) == 0)) continue;
        keys[i] = b;
        keys[i + gap] = a;
      }
      // A warp's pairs stay within its own 64 keys while the gap is at most 32.
      if (gap > 32 || (gap == 1 && (size >= 64 || size == padded))) {
        __syncthreads();
      } else {
        __syncwarp();
      }
    }
  }
}

inline constexpr int sorted_run = 2048;

/// A block sorts one run of a row's k keys.
template <class Row>
__global__ void __launch_bounds__(1024) sort_runs(void* keys, Index k) {
  __shared__ typename Row::Composite shared[sorted_run];
  follow_previous_kernel();
  const Index runs = ceil_div(k, sorted_run);
  const Index first = blockIdx.x % runs * sorted_run;
  auto* const own = static_cast<typename Row::Composite*>(keys) + (blockIdx.x / runs * k + first);
  const auto count = static_cast<u32>(detail::min<Index>(k - first, sorted_run));
  for (u32 i = threadIdx.x; i < count; i += blockDim.x) shared[i] = own[i];
  bitonic_sort(shared, count);
  for (u32 i = threadIdx.x; i < count; i += blockDim.x) own[i] = shared[i];
}

/// Merges neighbouring runs of `width`, a power of two. Each thread ranks its key in the other run by binary search.
/// The last merge writes the results.
template <class Row>
__global__ void __launch_bounds__(256)
    merge_runs(Tensor<const typename Row::Element> x, bool largest, Tensor<typename Row::Element> values,
               Tensor<typename Row::Position> indices, const void* from, void* to, Index width) {
  using Composite = typename Row::Composite;
  follow_previous_kernel();
  const Index k = values.cols();
  const auto tiles = static_cast<u32>(ceil_div(k, 256));
  const Index row = blockIdx.x / tiles;
  const Index i = Index{blockIdx.x % tiles} * 256 + threadIdx.x;
  if (i >= k) return;
  const Composite* const keys = static_cast<const Composite*>(from) + row * k;
  const Composite own = keys[i];
  const Index other = (i ^ width) & -width;
  Index greater = 0;
  for (Index step = width; step > 0; step /= 2) {
    const Index next = greater + step;
    if (next <= width && other + next <= k && keys[other + next - 1] > own) greater = next;
  }
  const Index rank = (i & ~width) + greater;
  if (2 * width < k) {
    static_cast<Composite*>(to)[row * k + rank] = own;
  } else {
    const Row keyed(x, row, largest);
    keyed.emit(keyed.index_of(own), values, indices, row, rank);
  }
}

}  // namespace tilemint::kernels
