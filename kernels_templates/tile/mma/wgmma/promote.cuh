// The main loop with promotion: the tensor cores multiply each interval of k by itself, and the threads add that
// partial sum to the accumulator.
#pragma once

#include "tile/mma/wgmma/multiply.cuh"

namespace tile::lowering {

/// The partial sum of one pass. A step has a pass for each promotion interval and each piece of the tile, which goes in
/// pieces if it is large, for want of registers.
template <class Acc, class Left, class Right, class ARing, int promotion_interval>
struct PartialSum {
  using Own = Share<Acc>;
  static constexpr int width = Own::width / (Own::width > (Acc::rows > 128 ? 128 : 192) ? 2 : 1);
  static constexpr int across = Own::own / width;
  static constexpr int pieces = Acc::RowSide::count / 2 * across;
  static constexpr int passes = Right::rows / promotion_interval * pieces;

  SumOf<typename Right::Element> registers[2][width / 4];

  /// Starts the pass's product, as one commit group.
  TILE_INLINE void issue(u32 stage_address, int pass, u32 warpgroup) {
    using Form = ptx::WgmmaForm<typename Left::Element, typename Right::Element, false, false>;
    const u32 row = Own::row(pass % pieces / across, warpgroup);
    const u32 right = stage_address + ARing::template tile_offset<1>;
    ptx::wgmma_fence();
    static_for<0, promotion_interval / 32>([&](int slice) {
      const int step = pass / pieces * promotion_interval / 32 + slice;
      const u64 a = descriptor<typename Left::SharedLayout, true>(stage_address, row, step);
      const u64 b =
          descriptor<typename Right::SharedLayout, true>(right, Own::col(pass % across * width, warpgroup), step);
      ptx::Wgmma<width>::template issue<Form>(registers[0], registers[1], a, b, slice > 0);
    });
    ptx::wgmma_commit();
  }

  /// Once that product is complete.
  template <class Add>
  TILE_INLINE void promote(Acc& acc, int pass, Add add) {
    TILE_UNROLL
    for (int n = 0; n < width / 2; ++n) {
      const int i = pass % pieces / across * 2 + n / 2 % 2;
      const int j = pass % across * width / 4 + n / 4 * 2 + n % 2;
      auto& partial = registers[i % 2][j % (width / 4)];
      ptx::fence_operand(partial);
      add(acc.registers.at[i][j], partial, pass / pieces, i, j);
      ptx::fence_operand(acc.registers.at[i][j]);
    }
  }
};

/// A warpgroup waits for each of its products, and the others keep the tensor cores busy meanwhile.
template <class Partial, class Acc, class ARing, class LoadsOf, class StartStep, class Add>
TILE_INLINE void promote_in_turn(Acc& acc, ARing& ring, int count, LoadsOf loads_of, StartStep start_step, Add add) {
  using Block = typename Acc::Block;
  const u32 warpgroup = Block::Plan::warp() / 4;
  bool is_full = false;
  TILE_NO_UNROLL
  for (int number = 0; number < count; ++number) {
    const int stage = next_stage<Block>(ring, loads_of(number), is_full);
    TILE_UNROLL
    for (int pass = 0; pass < Partial::passes; ++pass) {
      Partial partial;
      partial.issue(ring.address(stage), pass, warpgroup);
      if (pass == 0) start_step(number);
      if (pass == Partial::passes - 1) is_full = peek(ring);
      ptx::wgmma_wait<0>();
      if (pass == Partial::passes - 1) release_after_wgmma<Block>(ring, stage);
      partial.promote(acc, pass, add);
    }
  }
}

/// A warpgroup issues the next step's product before it waits for this one. ptxas follows the two buffers only if each
/// has a fixed place in the code, so a round of the loop has two steps, and the last steps stand apart.
template <class Partial, class Acc, class ARing, class LoadsOf, class StartStep, class Add>
TILE_INLINE void promote_behind(Acc& acc, ARing& ring, int count, LoadsOf loads_of, StartStep start_step, Add add) {
  using Block = typename Acc::Block;
  static_assert(Partial::passes == 1,
                "double_buffer needs a tile that is one product in a step: at most 128 x 192 x 128");
  if (count <= 0) return;
  const u32 warpgroup = Block::Plan::warp() / 4;
  Partial even;
  Partial odd;
  int number = 0;
  int stage = next_stage<Block>(ring, loads_of(0));
  even.issue(ring.address(stage), 0, warpgroup);
  const auto step = [&](Partial& own, Partial& next) {
    const int own_stage = stage;
    start_step(number);
    stage = next_stage<Block>(ring, loads_of(++number));
    next.issue(ring.address(stage), 0, warpgroup);
    ptx::wgmma_wait<1>();
    release_after_wgmma<Block>(ring, own_stage);
    own.promote(acc, 0, add);
  };
  const auto last_step = [&](Partial& own) {
    start_step(number);
    ptx::wgmma_wait<0>();
    release_after_wgmma<Block>(ring, stage);
    own.promote(acc, 0, add);
  };
  TILE_NO_UNROLL
  while (number + 2 < count) {
    step(even, odd);
    step(odd, even);
  }
  if (number + 2 == count) {
    step(even, odd);
    last_step(odd);
  } else {
    last_step(even);
  }
}

/// Calls add(element of acc, its partial sum, interval, i, j) for each promotion interval of each step.
/// start_step(number) is called before that, once the step's first product is under way.
template <class Left, class Right, int promotion_interval, class Acc, class ARing, class LoadsOf, class StartStep,
          class Add>
TILE_INLINE void accumulate_with_promotion(Acc& acc, ARing& ring, int count, LoadsOf loads_of, StartStep start_step,
                                           Add add) {
  using Block = typename Acc::Block;
  using Partial = PartialSum<Acc, Left, Right, ARing, promotion_interval>;
  if constexpr (!Block::computes) {
    for_each<Block>(ring, count, loads_of, [](int, const auto&...) {});
  } else if constexpr (Block::Signature::overlap == Overlap::double_buffer) {
    promote_behind<Partial>(acc, ring, count, loads_of, start_step, add);
  } else {
    promote_in_turn<Partial>(acc, ring, count, loads_of, start_step, add);
  }
}

}  // namespace tile::lowering
