// The main loop whose left operand the threads make. They make the next while the tensor cores read this one.
#pragma once

#include "tile/mma/wgmma/multiply.cuh"
#include "tile/slices.cuh"

namespace tile::lowering {

template <class Right, int slices, class Acc, class ARing, class LoadsOf, class Transform>
TILE_INLINE void accumulate_transformed(Acc& acc, ARing& ring, int count, LoadsOf loads_of, Transform transform) {
  using Block = typename Acc::Block;
  if constexpr (!Block::computes || ARing::template stages<Block> == 1) {
    for_each<Block>(ring, count, loads_of, [&](int number, const auto& left, const auto& right, const auto&... more) {
      if constexpr (Block::computes)
        each_slice(transform(number, left, more...), Right{right.address},
                   [&](bool /*is_first*/, const auto& a, const auto& b) { multiply<true>(acc, a, b); });
    });
  } else {
    const u32 warpgroup = Block::Plan::warp() / 4;
    int previous = 0;
    const auto step = [&](int number) {
      const auto loads = loads_of(number);
      const int stage = next_stage<Block>(ring, loads);
      ring.template with_tiles<Block>(stage, loads, [&](const auto& left, const auto& right, const auto&... more) {
        int done = 0;
        each_slice(transform(number, left, more...), Right{right.address},
                   [&](bool is_first, const auto& a, const auto& b) {
                     const Fragments fragments(a);
                     if (++done == slices) ptx::fence_proxy_async();
                     issue_wgmma<true>(acc, fragments, b, warpgroup);
                     ptx::wgmma_wait<1>();
                     if (is_first && number > 0) release_after_wgmma<Block>(ring, previous);
                     if (!is_first && done < slices) ptx::end_basic_block(ring.data);
                   });
      });
      previous = stage;
    };
    fence_operand(acc);
    take_turn<Block>(ring, count);
    // A round has an even number of slices, so that each of the two operands has registers of its own.
    constexpr int round = slices % 2 + 1;
    int number = 0;
    TILE_NO_UNROLL
    for (; number + round <= count; number += round) static_for<0, round>([&](int later) { step(number + later); });
    if (round > 1 && number < count) step(number);
    pass_turn<Block>();
    ptx::wgmma_wait<0>();
    fence_operand(acc);
    if (count > 0) release_after_wgmma<Block>(ring, previous);
  }
}

}  // namespace tile::lowering
