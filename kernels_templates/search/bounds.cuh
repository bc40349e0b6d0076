// lower_bound and upper_bound: a binary search for each value, through up to three levels of the memory hierarchy.
#pragma once

#include "threads/blocked_tile.cuh"
#include "threads/keys.cuh"

namespace tilemint::kernels {

/// A fence key is that of the last of every 2^shift elements. Unlike those elements, the fence keys fit in L2.
template <class T>
__global__ void __launch_bounds__(256) gather_fence_keys(Tensor<const T> sorted, void* fence_keys, int shift) {
  follow_previous_kernel();
  const Index i = Index{blockIdx.x} * blockDim.x + threadIdx.x;
  if (i < sorted.cols() >> shift)
    static_cast<KeyOf<T>*>(fence_keys)[i] = key_of(sorted.data[(((i + 1) << shift) - 1) * sorted.strides[1]]);
}

/// The first `depth` steps are in shared memory, and the rest of those from 2^shift on among the fence keys. `span` is
/// a power of two that is at least 2^depth, and at least the length of `sorted`. With a depth of 0, each row of the
/// values may have a row of `sorted` of its own.
template <class T, class I, int depth, int resident>
__global__ void __launch_bounds__(512, resident)
    find_bounds(Tensor<const T> sorted, Tensor<const T> values, Tensor<I> out, bool upper, Index span,
                const void* fence_keys, int shift) {
  using Key = KeyOf<T>;
  __shared__ Key pivots[1 << depth];
  follow_previous_kernel();

  const Index count = sorted.cols();
  const Index spacing = span >> depth;
  const T* elements = sorted.data;
  const auto key_before = [&](Index end, Index step) {
    if (end > count) return max_key<T>;
    if (depth > 0 && step >> shift > 0) return static_cast<const Key*>(fence_keys)[(end >> shift) - 1];
    return key_of(elements[(end - 1) * sorted.strides[1]]);
  };
  // The pivots are in Eytzinger order, level by level. In sorted order, those that a warp reads would share a bank.
  for (u32 node = threadIdx.x + 1; depth > 0 && node < 1U << depth; node += blockDim.x) {
    const int level = detail::bit_width(node) - 1;
    pivots[node] = key_before(((2 * node + 1 - (2U << level)) << (depth - 1 - level)) * spacing, spacing);
  }
  Key last_key = count > 0 ? key_before(count, 0) : 0;
  __syncthreads();

  const Flat<const T> wanted{values};
  for (Index i = Index{blockIdx.x} * blockDim.x + threadIdx.x; i < wanted.size(); i += Index{gridDim.x} * blockDim.x) {
    if (depth == 0 && sorted.rows() > 1 && count > 0) {
      elements = sorted.data + i / values.cols() * sorted.strides[0];
      last_key = key_before(count, 0);
    }
    const Key key = key_of(wanted[i]);
    Index below = count;
    if (upper ? key < last_key : key <= last_key) {
      const Key goal = upper ? key + 1 : key;  // the answer is the number of keys below that
      u32 node = 1;
      TILE_UNROLL
      for (int level = 0; level < depth; ++level) node = 2 * node + (pivots[node] < goal ? 1 : 0);
      below = (node - (1U << depth)) * spacing;
      for (Index step = spacing / 2; step > 0; step /= 2) below += key_before(below + step, step) < goal ? step : 0;
    }
    Flat<I>{out}[i] = static_cast<I>(below);
  }
}

}  // namespace tilemint::kernels
