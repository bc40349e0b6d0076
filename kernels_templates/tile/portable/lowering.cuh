// The lowering for sm_80 and later: cp.async loads and mma.sync products, in one role.
#pragma once

#include "tile/access.cuh"
#include "tile/portable/multiply.cuh"

namespace tile::lowering {

template <class Place, class ATile>
TILE_INLINE void store_output(const Place& place, const ATile& tile) {
  using Format = typename Place::Format;
  if constexpr (Format::aligned && Format::order == row_major) {
    store_runs<true>(cut_to<ATile::cols>(place.window), cast<typename Format::Element>(tile));
  } else {
    store(place.window, tile);
  }
}

}  // namespace tile::lowering
