// Computed tiles that go to shared memory in one step of a loop, and are used in the next. Unlike share(), that lets a
// warpgroup get up to a step ahead of the others.
#pragma once

#include "tile/product.cuh"

namespace tile {

/// Gives the tile that was last passed, once all warps have released it. Before the first, that holds anything.
template <class Block, class T, int Rows, int Cols>
TILE_INLINE auto last_passed(Block /*block*/, const Relay<T, Rows, Cols>& relay) {
  static_assert(detail::check_shared_memory<Block>());
  if constexpr (Block::computes) {
#if TILE_HAS_TMA
    lowering::wait(relay.barrier, relay.phase ^ 1);
#else
    Block::Plan::sync();
#endif
  }
  return SharedTile<typename Block::OfTiles, T, Rows, Cols, row_major>{relay.address +
                                                                       (relay.phase ^ 1) * relay.tile_bytes};
}

/// Writes a tile, and gives the one before it. Each pass() is followed by a release().
template <class T, int Rows, int Cols, class ATile>
TILE_INLINE auto pass(Relay<T, Rows, Cols>& relay, [[maybe_unused]] const ATile& tile) {
  static_assert(detail::is_tile<ATile> && ATile::rows == Rows && ATile::cols == Cols,
                "pass() takes a tile in registers with the shape of the Relay");
  auto previous = last_passed(typename ATile::Block{}, relay);
  if constexpr (ATile::Block::computes) {
    detail::store_shared(decltype(previous){relay.address + relay.phase * relay.tile_bytes}, cast<T>(tile));
#if TILE_HAS_TMA
    ptx::fence_proxy_async();
#endif
  }
  return previous;
}

/// This warp has finished with the tile that pass() gave, and hands on the one that it wrote.
template <class Block, class T, int Rows, int Cols>
TILE_INLINE void release(Block /*block*/, Relay<T, Rows, Cols>& relay) {
#if TILE_HAS_TMA
  if constexpr (Block::computes) {
    __syncwarp();
    ptx::mbarrier_arrive_if(threadIdx.x % 32 == 0, relay.barrier);
  }
#endif
  relay.phase ^= 1;
}

}  // namespace tile
