// chain() with the loads of both rings running ahead. Warps overlap one another's products and elementwise work.
#pragma once

#include "tile/portable/multiply.cuh"

namespace tile::lowering {

template <class Chain, class Acc, class Left, class Firsts, class Seconds>
TILE_INLINE void chain(const Chain& chain, Acc& acc, const Left& left, Firsts& firsts, Seconds& seconds) {
  using Block = typename Chain::Block;
  constexpr int stages = detail::min(Firsts::template stages<Block>, Seconds::template stages<Block>);
  constexpr int ahead = stages - 1;
  // A ring may hold an earlier tile, such as `left`, so each goes on from its next stage.
  const auto stage_of = []<class ARing>(const ARing& ring, int number) {
    return static_cast<u32>(ring.stage + number) % ARing::template stages<Block>;
  };
  // The steps before 0 only load.
  TILE_NO_UNROLL
  for (int number = -ahead; number < chain.count; ++number) {
    if (ahead > 0 && number >= 0) ptx::copy_wait<detail::max(ahead - 1, 0)>();
    if (number >= 0 || number == -ahead) __syncthreads();
    if (number + ahead < chain.count) {
      load_stage<Block>(firsts, stage_of(firsts, number + ahead), chain.first_of(number + ahead));
      load_stage<Block>(seconds, stage_of(seconds, number + ahead), chain.second_of(number + ahead));
    }
    ptx::copy_commit();
    if constexpr (ahead == 0) {
      ptx::copy_wait<0>();
      __syncthreads();
    }
    if (number < 0) continue;
    chain.plain_step(number, acc, left, {firsts.address(stage_of(firsts, number))},
                     {seconds.address(stage_of(seconds, number))});
  }
  firsts.stage = stage_of(firsts, detail::max(chain.count, 0));
  seconds.stage = stage_of(seconds, detail::max(chain.count, 0));
  chain.free_left();
}

}  // namespace tile::lowering
