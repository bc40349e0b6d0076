// Stores to an Output through the copy engine, which clips at the tensor's edge.
#pragma once

#include "tile/access.cuh"
#include "tile/hopper/pipeline.cuh"
#include "tile/ptx/shared.cuh"

namespace tile::lowering {

/// Writes this warp's rows 16 * `block`... of the tile's panel number `panel` to shared memory.
template <class Panel, class ATile>
TILE_INLINE void stage_panel(u32 to, const ATile& tile, int block, int panel) {
  using T = typename Panel::Element;
  const u32 lane = threadIdx.x % 32;
  if constexpr (sizeof(T) == 2) {
    TILE_UNROLL
    for (int step = 0; step < Panel::inner / 16; ++step) {
      u32 fragment[4];
      pack_fragment<T>(fragment, tile, block, panel * Panel::inner / 16 + step);
      ptx::store_matrices(to + Panel::offset(lane % 16, 16 * step + lane / 16 * 8), fragment);
    }
  } else {
    TILE_UNROLL
    for (int i = 0; i < Panel::inner / 4; ++i) {
      const T* const pair = &tile.registers.at[2 * block + i % 2][panel * Panel::inner / 4 + i / 2 * 2];
      ptx::store_shared(to + Panel::offset(lane / 4 + i % 2 * 8, i / 2 * 8 + lane % 4 * 2), bit_cast<u32>(pair[0]),
                        bit_cast<u32>(pair[1]));
    }
  }
}

template <class Place, class ATile>
TILE_INLINE void store_output(const Place& place, const ATile& tile) {
  using Plan = typename ATile::Block::Plan;
  using Storage = typename Place::Format::Storage;
  using Panel = detail::Storage<typename Storage::Element, 16, Storage::panel_elements>;
  const auto values = cast<typename Storage::Element>(tile);
  if constexpr (Place::clipped) {
    store_runs<true>(cut_to<ATile::cols>(place.window), values);
  } else {
    constexpr int buffers = Plan::staging_panels * staging_panel_bytes / Panel::bytes;
    const u32 warp = Plan::warp();
    const u32 staging = shared_base() + Plan::staging_offset + warp * (Plan::staging_panels * staging_panel_bytes);
    TILE_UNROLL
    for (int n = 0; n < ATile::RowSide::count / 2 * Storage::panels; ++n) {
      const int block = n / Storage::panels;
      const int panel = n % Storage::panels;
      const u32 buffer = staging + n % buffers * Panel::bytes;
      if (n == 0) ptx::tma_wait_read<0>();
      if (n >= buffers) ptx::tma_wait_read<buffers - 1>();
      __syncwarp();
      stage_panel<Panel>(buffer, values, block, panel);
      ptx::fence_async_shared();
      __syncwarp();
      if (ptx::elect_one()) {
        const BoxCorner<Place> corner(place, block * Plan::RowAxis::span + 16 * warp, panel * Panel::inner);
        if (!place.absent) ptx::tma_store(place.map, corner.of, buffer);
        ptx::tma_commit();
      }
    }
  }
}

}  // namespace tile::lowering
