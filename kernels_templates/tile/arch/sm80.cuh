// The portable lowering, for sm_80 and later: cp.async and mma.sync. One role does both, so its loops weave the two.
#pragma once

#include "tile/gpu/store.cuh"
#include "tile/load/cp_async/pipeline.cuh"
// These loops need a way to load.
#include "tile/mma/mma_sync/loops.cuh"

namespace tile::lowering {

template <bool adds, class TileRef, class ATile>
TILE_INLINE void store_output(const TileRef& ref, const ATile& tile) {
  store_from_registers<adds>(ref, tile);
}

/// Fragments are double-buffered: each slice of k is read from shared memory while the one before it is
/// multiplied, across stages too. The copies for a later stage are spread between the slices.
template <class Left, class Right, class Acc, class ARing, class LoadsOf>
TILE_INLINE void accumulate(Acc& acc, ARing& ring, int count, LoadsOf loads_of) {
  using Block = typename Acc::Block;
  constexpr int ahead = ARing::template stages<Block> - 1;
  if constexpr (ahead == 0 || is_same_v<typename Right::Element, float>) {
    for_each<Block, true>(ring, count, loads_of, [&](int, const Left& a, const auto& b, const auto&...) {
      multiply<true>(acc, a, Right{b.address});
    });
  } else if (count > 0) {
    constexpr int slices = k_slices<Right>;
    constexpr int parts = detail::max(slices - 1, 1);
    const auto read = [&](int slice) {
      Fragments<Acc> fragments;
      const u32 address = ring.address(ring.stage);
      fragments.load(Left{address}, Right{address + ARing::template tile_offset<1>}, slice);
      return fragments;
    };
    int free = prologue<Block>(ring, count, loads_of);
    ptx::copy_wait<ahead - 1>();
    __syncthreads();
    Fragments<Acc> next = read(0);
    const auto step = [&]<bool whole>(const auto& later, bool wanted) {
      TILE_UNROLL
      for (int slice = 0; slice < slices; ++slice) {
        const Fragments<Acc> current = next;
        if (slice + 1 < slices) next = read(slice + 1);
        if (slice < parts) load_stage<Block, whole>(ring, free, later, slice, parts, wanted);
        if (slice + 1 == slices) {
          ptx::copy_commit();
          ptx::copy_wait<ahead - 1>();
          __syncthreads();
          free = ring.stage;
          ring.template advance<Block>();
          next = read(0);
        }
        current.template add_product<Left, Right>(acc);
      }
    };
    const int whole_end = end_of_whole_steps(ahead, count, loads_of);
    int number = 0;
    TILE_NO_UNROLL
    for (; number + ahead < whole_end; ++number) step.template operator()<true>(loads_of(number + ahead), true);
    TILE_NO_UNROLL
    for (; number < count; ++number) {
      step.template operator()<false>(loads_of(detail::min(number + ahead, count - 1)), number + ahead < count);
    }
    ptx::copy_wait<0>();
  }
}

/// The loads of both rings run ahead. Warps overlap one another's products and elementwise work.
template <class Chain, class Acc, class Left, class Firsts, class Seconds>
TILE_INLINE void chain(const Chain& chain, Acc& acc, const Left& left, Firsts& firsts, Seconds& seconds) {
  using Block = typename Chain::Block;
  constexpr int stages = detail::min(Firsts::template stages<Block>, Seconds::template stages<Block>);
  constexpr int ahead = stages - 1;
  // A ring may hold an earlier tile, such as `left`, so each goes on from its next stage.
  const auto stage_of = []<class ARing>(const ARing& ring, int number) {
    return static_cast<u32>(ring.stage + number) % ARing::template stages<Block>;
  };
  const auto fetch_step = [&]<bool tests_edges>(int number) {
    const auto fetch_tile = [&](const auto& ring, const auto& loads_of) {
      if (number >= chain.count) return;
      const auto loads = loads_of(number);
      if (tests_edges && are_whole(loads)) return load_stage<Block, tests_edges>(ring, stage_of(ring, number), loads);
      load_stage<Block>(ring, stage_of(ring, number), loads);
    };
    fetch_tile(firsts, chain.first_of);
    fetch_tile(seconds, chain.second_of);
    ptx::copy_commit();
  };
  // Warps of 32 rows have much to copy, and a branch in their loop would cost them registers that they do not have.
  constexpr bool is_tall = Acc::RowSide::count > 2 && ahead > 0;
  if constexpr (is_tall) {
    __syncthreads();
    TILE_NO_UNROLL
    for (int number = 0; number < ahead; ++number) fetch_step.template operator()<false>(number);
  }
  // The steps before 0 only load.
  TILE_NO_UNROLL
  for (int number = is_tall ? 0 : -ahead; number < chain.count; ++number) {
    if (ahead > 0 && number >= 0) ptx::copy_wait<detail::max(ahead - 1, 0)>();
    if (number >= 0 || number == -ahead) __syncthreads();
    fetch_step.template operator()<(is_tall && Acc::cols <= 64)>(number + ahead);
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
