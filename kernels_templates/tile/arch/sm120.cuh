// The mma_sync lowering, for sm_100 and later: TMA and mma.sync. The loader runs ahead by itself, and the warps do not
// wait for one another, so the loops are plain. Double-buffered fragments gain 3% on Hopper, and make wide tiles spill.
#pragma once

#include "tile/load/tma/combine.cuh"
#include "tile/load/tma/store.cuh"
// These loops need a way to load.
#include "tile/mma/mma_sync/loops.cuh"

namespace tile::lowering {

template <class Left, class Right, class Acc, class ARing, class LoadsOf>
TILE_INLINE void accumulate(Acc& acc, ARing& ring, int count, LoadsOf loads_of) {
  using Block = typename Acc::Block;
  for_each<Block>(ring, count, loads_of, [&](int, const Left& left, const auto& right, const auto&...) {
    if constexpr (Block::computes) multiply<true>(acc, left, Right{right.address});
  });
}

template <class Chain, class Acc, class Left, class Firsts, class Seconds>
TILE_INLINE void chain(const Chain& chain, Acc& acc, const Left& left, Firsts& firsts, Seconds& seconds) {
  using Block = typename Chain::Block;
  TILE_NO_UNROLL
  for (int number = 0; number < chain.count; ++number) {
    const int first = acquire<Block>(firsts, chain.first_of(number));
    const int second = next_stage<Block>(seconds, chain.second_of(number));
    if constexpr (Block::computes)
      chain.plain_step(number, acc, left, {firsts.address(first)}, {seconds.address(second)});
    release<Block>(firsts, first);
    release<Block>(seconds, second);
  }
  chain.free_left();
}

}  // namespace tile::lowering
