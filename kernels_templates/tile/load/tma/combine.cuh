// Split-K within a cluster. Each warp's accumulators go to one block, through distributed shared memory: its idle Ring.
#pragma once

#include "tile/access.cuh"
#include "tile/load/tma/pipeline.cuh"
#include "tile/ptx/shared.cuh"

namespace tile::lowering {

/// A warp sends its accumulators in pieces of 16 bytes a lane.
inline constexpr u32 piece_bytes = 32 * 16;

/// Exchanges the pieces from `first` to `end`.
template <int first, int end, class Acc, class ARing>
TILE_INLINE void exchange_accumulators(Acc& acc, const ARing& ring) {
  using Plan = typename Acc::Block::Plan;
  using T = typename Acc::Element;
  constexpr int run = 16 / sizeof(T);
  constexpr u32 warp_bytes = (end - first) * piece_bytes;

  const u32 lane = threadIdx.x % 32;
  const u32 warp = Plan::warp();
  const u32 others = Plan::parts() - 1;
  const u32 owner = Plan::owner(warp);
  const bool is_owner = owner == Plan::part();
  const u32 shares = ring.data + warp / Plan::parts() * others * warp_bytes + 16 * lane;
  const auto each_piece = [&](auto f) {
    static_for<first, end>([&](int n) {
      f(&acc.registers.at[n * run / Acc::ColSide::count][n * run % Acc::ColSide::count], (n - first) * piece_bytes);
    });
  };

  if (lane <= others) ptx::mbarrier_arrive_in_cluster(ptx::map_to_rank(idle_barrier(), lane));
  if (lane == 0) ptx::mbarrier_arrive_expect_tx(received_barrier(), is_owner ? others * warp_bytes : 0);
  wait(idle_barrier(), *ring.combine_phase);
  if (is_owner) {
    wait(received_barrier(), *ring.combine_phase);
    TILE_NO_UNROLL
    for (u32 other = 0; other < others; ++other) {
      each_piece([&](T* own, u32 offset) {
        const auto piece = shared_as<Vector<T, run>>(shares + other * warp_bytes + offset);
        TILE_UNROLL
        for (int v = 0; v < run; ++v) own[v] += piece.at[v];
      });
    }
    ptx::fence_proxy_async();
  } else {
    const u32 to = ptx::map_to_rank(shares + (Plan::part() - (Plan::part() > owner ? 1 : 0)) * warp_bytes, owner);
    const u32 barrier = ptx::map_to_rank(received_barrier(), owner);
    each_piece([&](const T* own, u32 offset) { ptx::st_async(to + offset, own, barrier); });
    // A store to an Output skips these rows. Any other use must not pass this block's part off as the total.
    each_piece([&](T* own, u32 /*offset*/) {
      static_for<0, run>([&](int v) {
        if constexpr (is_integer<T>)
          own[v] = T{1} << (8 * sizeof(T) - 1);
        else
          own[v] = bit_cast<float>(0x7FC00000U);
      });
    });
  }
  __syncwarp();
  ptx::mbarrier_arrive_if(lane == 0, read_barrier());  // a branch would cost the main loop its uniform registers
}

/// It takes as many rounds as the Ring's size makes necessary.
template <int first = 0, class Acc, class ARing>
TILE_INLINE void reduce_across_cluster(Acc& acc, ARing& ring) {
  using Plan = typename Acc::Block::Plan;
  static_assert(sizeof(typename Acc::Element) >= 4, "combine() takes a tile of 32-bit or 64-bit elements");
  // A block owns ceil(warps / parts) warps' rows, from parts - 1 others: most of all with 7 parts and 8 warps.
  constexpr int most_shares = Plan::warps == 4 ? 7 : Plan::warps == 8 ? 12 : 14;
  constexpr int at_once =
      ARing::template stages<typename Acc::Block> * ARing::stage_bytes / (most_shares * piece_bytes);
  static_assert(at_once > 0, "this Ring is too small for combine(), which needs 7 KiB");
  constexpr int pieces = Acc::RowSide::count * Acc::ColSide::count * sizeof(typename Acc::Element) / 16;
  constexpr int end = detail::min(first + detail::max(at_once, 1), pieces);
  if (Plan::parts() == 1) return;
  if constexpr (Acc::Block::computes) {
    wait(read_barrier(), *ring.combine_phase ^ 1);  // so that no warp gets a whole round ahead of the loader
    exchange_accumulators<first, end>(acc, ring);
  } else {
    Plan::wait_for_start();  // in case it has loaded nothing yet
    ptx::mbarrier_arrive(read_barrier());
    wait(read_barrier(), *ring.combine_phase);
  }
  *ring.combine_phase ^= 1;
  if constexpr (end < pieces) reduce_across_cluster<end>(acc, ring);
}

}  // namespace tile::lowering
