// The main loops on mma.sync that are the same with any way to load.
#pragma once

#include "tile/mma/mma_sync/multiply.cuh"
#include "tile/slices.cuh"

namespace tile::lowering {

/// See wgmma/promote.cuh.
template <class Left, class Right, int promotion_interval, class Acc, class ARing, class LoadsOf, class StartStep,
          class Add>
TILE_INLINE void accumulate_with_promotion(Acc& acc, ARing& ring, int count, LoadsOf loads_of, StartStep start_step,
                                           Add add) {
  using Block = typename Acc::Block;
  constexpr bool starts_first =
      __CUDA_ARCH__ >= 1000 && !TILE_HAS_TMA;  // either order serves; the other makes a large tile spill
  // A warp with whole rows takes them in pieces, for want of registers.
  constexpr int width = Acc::ColSide::Axis::warps == 1 && Acc::cols % 64 == 0 ? 64 : Acc::cols;
  for_each<Block>(ring, count, loads_of, [&](int number, const Left& a, const auto& b, const auto&...) {
    if constexpr (Block::computes) {
      if (starts_first) start_step(number);
      const auto add_piece = [&]<int first>(int interval) {
        Tile<Block, SumOf<typename Right::Element>, Acc::rows, width> partial{};
        add_slices(partial, a, columns<first, width>(Right{b.address}), interval * promotion_interval / 32,
                   (interval + 1) * promotion_interval / 32);
        if (!starts_first && interval == 0 && first == 0) start_step(number);
        each_register<decltype(partial)>([&](int i, int j) {
          add(acc.registers.at[i][first / 4 + j], partial.registers.at[i][j], interval, i, first / 4 + j);
        });
        // ptxas would otherwise start all the later pieces first, and spill.
        if constexpr (TILE_HAS_TMA && (Acc::cols > width || promotion_interval < Right::rows))
          ptx::branch_on(bit_cast<u32>(acc.registers.at[Acc::RowSide::count - 1][(first + width) / 4 - 1]));
      };
      TILE_UNROLL
      for (int interval = 0; interval < Right::rows / promotion_interval; ++interval) {
        [&]<int... piece>(index_sequence<piece...>) { (add_piece.template operator()<piece * width>(interval), ...); }
        (make_index_sequence<Acc::cols / width>{});
      }
    }
  });
}

template <class Right, int slices, class Acc, class ARing, class LoadsOf, class Transform>
TILE_INLINE void accumulate_transformed(Acc& acc, ARing& ring, int count, LoadsOf loads_of, Transform transform) {
  for_each<typename Acc::Block>(
      ring, count, loads_of, [&](int number, const auto& left, const auto& right, const auto&... more) {
        if constexpr (Acc::Block::computes)
          each_slice(transform(number, left, more...), Right{right.address},
                     [&](bool /*is_first*/, const auto& a, const auto& b) { multiply<true>(acc, a, b); });
      });
}

}  // namespace tile::lowering
