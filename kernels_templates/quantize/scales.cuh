// The scales of absmax quantization.
#pragma once

#include "tile/tile.cuh"

namespace tilemint::kernels {

using namespace tile;

template <class Q>
inline constexpr float greatest_of = meta::is_same_v<Q, i8>           ? 127
                                     : meta::is_same_v<Q, tile::e4m3> ? 448
                                                                      : 57344;

/// A smaller one would have no inverse.
inline constexpr float least_scale = 0x1p-126F;

/// The scale under which the greatest magnitude fills the range of Q.
template <class Q, class Scale, class Amax>
TILE_INLINE auto scale_for(const Amax& amax) {
  return cast<Scale>(max(amax / greatest_of<Q>, float{least_scale}));
}

template <class Q, class Values, class Scales>
TILE_INLINE void store_quantized(const Window<Q>& to, const Values& values, const Scales& scales) {
  const auto scaled = values * (1.0F / scales);
  if constexpr (meta::is_same_v<Q, i8>) {
    store(to, select(scaled == scaled, rint(scaled), 0.0F));  // NOLINT(misc-redundant-expression): not NaN
  } else {
    store(to, scaled);
  }
}

}  // namespace tilemint::kernels
