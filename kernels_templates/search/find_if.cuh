// The first element for which a predicate holds.
#pragma once

#include "threads/collectives.cuh"

namespace tilemint::kernels {

/// Unlike a fill, which takes two calls of the driver for 64 bits, it overlaps with the kernels around it.
template <class T>
__global__ void __launch_bounds__(32) set_value(T* to, T value) {
  follow_previous_kernel();
  *to = value;
}

/// `found` starts as the length of x. The blocks sweep x together, and each stops once it has passed a match.
/// With `aligned`, x is dense and starts at a multiple of 16 bytes.
template <class Rule, class T, bool aligned, class... Extras>
__global__ void __launch_bounds__(256, 4) find_if(Tensor<const T, 1> x, Index* found, Extras... extras) {
  constexpr int vector = aligned ? 16 / sizeof(T) : 1;
  constexpr int loads = aligned ? 8 : 16;
  constexpr int tile = 256 * vector * loads;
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

  // A grid-stride loop over the whole tiles, with an early exit.
  for (Index first = Index{blockIdx.x} * tile; first < whole; first += sweep) {
    const auto offset_of = [](int load) { return static_cast<int>(load * 256 + threadIdx.x) * vector; };
    Vector<T, vector> loaded[loads];
    TILE_UNROLL
    for (int load = 0; load < loads; ++load)
      loaded[load] = *reinterpret_cast<const Vector<T, vector>*>(x.data + (first + offset_of(load)) * stride);
    int match = -1;
    TILE_UNROLL
    for (int i = loads * vector - 1; i >= 0; --i)
      match = matches(loaded[i / vector].at[i % vector], first + offset_of(i / vector) + i % vector) ? i : match;
    if (match >= 0) atomicMin(&nearest, offset_of(match / vector) + match % vector);
    // One thread asks, and as late as it can. If every warp did, a match would queue behind them at that address.
    const bool stops = match >= 0 || (threadIdx.x == 0 &&
                                      static_cast<Index>(ptx::load_relaxed(best)) < detail::min(first + sweep, whole));
    if (__syncthreads_or(stops) == 0) continue;
    if (threadIdx.x == 0 && nearest < tile) atomicMin(best, static_cast<u64>(first + nearest));
    return;
  }

  // The partial tile at the end.
  for (Index i = whole + Index{blockIdx.x} * 256 + threadIdx.x; i < x.cols(); i += Index{gridDim.x} * 256) {
    if (!matches(x.data[i * stride], i)) continue;
    if (i < static_cast<Index>(ptx::load_relaxed(best))) atomicMin(best, static_cast<u64>(i));
    return;
  }
}

}  // namespace tilemint::kernels
