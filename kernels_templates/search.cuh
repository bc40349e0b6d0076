// lower_bound, upper_bound and find_if.
#pragma once

#include "threads/order.cuh"
#include "threads/stage.cuh"

namespace tilemint::kernels {

/// A mark is the key of the last of every 2^shift elements. Unlike those elements, the marks fit in L2.
template <class T>
__global__ void __launch_bounds__(256) gather_marks(Tensor<const T, 1> sorted, void* marks, int shift) {
  follow_previous_kernel();
  const Index i = Index{blockIdx.x} * blockDim.x + threadIdx.x;
  if (i < sorted.cols() >> shift)
    static_cast<KeyOf<T>*>(marks)[i] = key_of(sorted.data[(((i + 1) << shift) - 1) * sorted.strides[0]]);
}

/// A binary search. Its first `depth` steps are in shared memory, and the rest of those from 2^shift on among the
/// marks. The pivots lie level by level, since in their own order the ones that a warp reads together would share a
/// bank. `span` is a power of two that is at least 2^depth, and the length of `sorted`.
template <class T, class I, int depth, int resident>
__global__ void __launch_bounds__(512, resident)
    find_bounds(Tensor<const T, 1> sorted, Tensor<const T> values, Tensor<I> out, bool upper, Index span,
                const void* marks, int shift) {
  using Key = KeyOf<T>;
  __shared__ Key pivots[1 << depth];
  follow_previous_kernel();

  const Index count = sorted.cols();
  const Index spacing = span >> depth;
  const auto key_before = [&](Index end, Index step) {
    if (end > count) return last_key<T>;
    if (depth > 0 && step >> shift > 0) return static_cast<const Key*>(marks)[(end >> shift) - 1];
    return key_of(sorted.data[(end - 1) * sorted.strides[0]]);
  };
  for (u32 node = threadIdx.x + 1; depth > 0 && node < 1U << depth; node += blockDim.x) {
    const int level = detail::bit_width(node) - 1;
    pivots[node] = key_before(((2 * node + 1 - (2U << level)) << (depth - 1 - level)) * spacing, spacing);
  }
  const Key greatest_key = count > 0 ? key_before(count, 0) : 0;
  __syncthreads();

  const Flat<const T> wanted{values};
  for (Index i = Index{blockIdx.x} * blockDim.x + threadIdx.x; i < wanted.size(); i += Index{gridDim.x} * blockDim.x) {
    const Key key = key_of(wanted[i]);
    Index below = count;
    if (upper ? key < greatest_key : key <= greatest_key) {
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

/// Unlike a fill, which takes two calls of the driver for 64 bits, it overlaps with the kernels around it.
template <class T>
__global__ void __launch_bounds__(32) set_one(T* to, T value) {
  follow_previous_kernel();
  *to = value;
}

/// `found` starts as the length of x. The blocks sweep x together, and each stops once it has passed a match.
/// With `aligned`, x is dense and starts at a multiple of 16 bytes.
template <class Rule, class T, bool aligned, class... Extras>
__global__ void __launch_bounds__(256, 4) find_first(Tensor<const T, 1> x, Index* found, Extras... extras) {
  constexpr int run = aligned ? 16 / sizeof(T) : 1;
  constexpr int steps = aligned ? 8 : 16;
  constexpr int tile = 256 * run * steps;
  __shared__ int nearest;
  if (threadIdx.x == 0) nearest = tile;
  __syncthreads();
  follow_previous_kernel();
  auto* const best = reinterpret_cast<u64*>(found);
  const auto matches = [&](T value, Index index) -> bool {
    return Rule::apply(detail::widen(value), index, extras...);
  };
  const Index whole = x.cols() / tile * tile;
  const Index stride = aligned ? 1 : x.strides[0];
  const Index sweep = Index{gridDim.x} * tile;

  for (Index first = Index{blockIdx.x} * tile; first < whole; first += sweep) {
    const auto offset_of = [](int step) { return static_cast<int>(step * 256 + threadIdx.x) * run; };
    Vector<T, run> loaded[steps];
    TILE_UNROLL
    for (int step = 0; step < steps; ++step)
      loaded[step] = *reinterpret_cast<const Vector<T, run>*>(x.data + (first + offset_of(step)) * stride);
    int match = -1;
    TILE_UNROLL
    for (int i = steps * run - 1; i >= 0; --i)
      match = matches(loaded[i / run].at[i % run], first + offset_of(i / run) + i % run) ? i : match;
    if (match >= 0) atomicMin(&nearest, offset_of(match / run) + match % run);
    // One thread asks, and as late as it can. If every warp did, a match would queue behind them at that address.
    const bool stops = match >= 0 || (threadIdx.x == 0 &&
                                      static_cast<Index>(ptx::load_relaxed(best)) < detail::min(first + sweep, whole));
    if (__syncthreads_or(stops) == 0) continue;
    if (threadIdx.x == 0 && nearest < tile) atomicMin(best, static_cast<u64>(first + nearest));
    return;
  }
  for (Index i = whole + Index{blockIdx.x} * 256 + threadIdx.x; i < x.cols(); i += Index{gridDim.x} * 256) {
    if (!matches(x.data[i * stride], i)) continue;
    if (i < static_cast<Index>(ptx::load_relaxed(best))) atomicMin(best, static_cast<u64>(i));
    return;
  }
}

}  // namespace tilemint::kernels
