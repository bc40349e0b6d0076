// The arithmetic of the row operations, in f32 or in f64.
#pragma once

#include "tile/tile.cuh"

namespace tilemint::kernels {

using namespace tile;

template <class T>
using ComputeType = meta::conditional_t<meta::is_same_v<T, f64>, f64, f32>;

TILE_INLINE f32 exponential(f32 x) { return approximate::exp2(x * 1.4426950409F); }
TILE_INLINE f64 exponential(f64 x) { return ::exp(x); }
TILE_INLINE f32 inverse(f32 x) { return approximate::inverse(x); }
TILE_INLINE f64 inverse(f64 x) { return 1 / x; }

/// What a norm multiplies by.
template <bool zero_centered, class Weight>
TILE_INLINE auto gain_of(const auto& weights) {
  if constexpr (zero_centered) {
    return cast<ComputeType<Weight>>(weights) + 1;
  } else {
    return weights;
  }
}

}  // namespace tilemint::kernels
