// The main loop whose left operand the threads make. They make the next while the tensor cores read this one.
#pragma once

#include "tile/mma/wgmma/multiply.cuh"

namespace tile::lowering {

template <class Acc, class ARing, class LoadsOf, class Transform>
TILE_INLINE void accumulate_transformed(Acc& acc, ARing& ring, int count, LoadsOf loads_of, Transform transform) {
  using Block = typename Acc::Block;
  if constexpr (!Block::computes || ARing::template stages<Block> == 1) {
    for_each<Block>(ring, count, loads_of, [&](int number, const auto& left, const auto& right, const auto&... more) {
      if constexpr (Block::computes) multiply<true>(acc, transform(number, left, more...), right);
    });
  } else {
    const u32 warpgroup = Block::Plan::warp() / 4;
    int previous = 0;
    const auto step = [&](int number) {
      const auto loads = loads_of(number);
      const int stage = next_stage<Block>(ring, loads);
      ring.template with_tiles<Block>(stage, loads, [&](const auto& left, const auto& right, const auto&... more) {
        const Fragments fragments(transform(number, left, more...));
        ptx::fence_proxy_async();
        issue_wgmma<true>(acc, fragments, right, warpgroup);
      });
      ptx::wgmma_wait<1>();
      if (number > 0) release_after_wgmma<Block>(ring, previous);
      previous = stage;
    };
    fence_operand(acc);
    take_turn<Block>(ring, count);
    // A round has two steps, so that each of the two operands has registers of its own.
    int number = 0;
    TILE_NO_UNROLL
    for (; number + 1 < count; number += 2) {
      step(number);
      step(number + 1);
    }
    if (number < count) step(number);
    pass_turn<Block>();
    ptx::wgmma_wait<0>();
    fence_operand(acc);
    if (count > 0) release_after_wgmma<Block>(ring, previous);
  }
}

}  // namespace tile::lowering
