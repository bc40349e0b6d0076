// Split-K within a cluster. Each warp's accumulators go to one block, through distributed shared memory: its idle Ring.
#pragma once

#include "tile/access.cuh"
#include "tile/load/tma/pipeline.cuh"
#include "tile/ptx/shared.cuh"

namespace tile::lowering {

template <class Acc, class ARing>
TILE_INLINE void exchange_accumulators(Acc& acc, const ARing& ring) {
  using Plan = typename Acc::Block::Plan;
  using T = typename Acc::Element;
  static_assert(is_same_v<T, float> || is_same_v<T, i32>, "on Hopper, combine() takes a tile of float or i32");
  constexpr u32 piece_bytes = 32 * 16;
  constexpr u32 warp_bytes = Acc::RowSide::count * Acc::ColSide::count / 4 * piece_bytes;
  // A block owns ceil(warps / parts) warps' rows, from parts - 1 others: most of all with 7 parts and 8 warps.
  constexpr int most_shares = Plan::warps == 4 ? 7 : Plan::warps == 8 ? 12 : 14;
  static_assert(most_shares * warp_bytes <= ARing::template stages<typename Acc::Block> * ARing::stage_bytes,
                "this Ring is too small to combine() a tile of this size");

  const u32 lane = threadIdx.x % 32;
  const u32 warp = Plan::warp();
  const u32 others = Plan::parts() - 1;
  const u32 owner = Plan::owner(warp);
  const bool is_owner = owner == Plan::part();
  const u32 shares = ring.data + warp / Plan::parts() * others * warp_bytes + 16 * lane;
  const auto piece_of = [](int i, int j) { return (i * Acc::ColSide::count + j) / 4 * piece_bytes; };

  if (lane <= others) ptx::mbarrier_arrive_in_cluster(ptx::map_to_rank(idle_barrier(), lane));
  if (lane == 0) ptx::mbarrier_arrive_expect_tx(received_barrier(), is_owner ? others * warp_bytes : 0);
  wait(idle_barrier(), *ring.combine_phase);
  if (is_owner) {
    wait(received_barrier(), *ring.combine_phase);
    TILE_NO_UNROLL
    for (u32 other = 0; other < others; ++other) {
      each_register<Acc, 4>([&](int i, int j) {
        const auto piece = shared_as<Vector<T, 4>>(shares + other * warp_bytes + piece_of(i, j));
        TILE_UNROLL
        for (int v = 0; v < 4; ++v) acc.registers.at[i][j + v] += piece.at[v];
      });
    }
    ptx::fence_proxy_async();
  } else {
    const u32 to = ptx::map_to_rank(shares + (Plan::part() - (Plan::part() > owner ? 1 : 0)) * warp_bytes, owner);
    const u32 barrier = ptx::map_to_rank(received_barrier(), owner);
    each_register<Acc, 4>([&](int i, int j) { ptx::st_async(to + piece_of(i, j), &acc.registers.at[i][j], barrier); });
    // A store to an Output skips these rows. Any other use must not pass this block's part off as the total.
    each_register<Acc>(
        [&](int i, int j) { acc.registers.at[i][j] = bit_cast<T>(is_same_v<T, float> ? 0x7FC00000U : 0x80000000U); });
  }
  __syncwarp();
  ptx::mbarrier_arrive_if(lane == 0, read_barrier());  // a branch would cost the main loop its uniform registers
}

template <class Acc, class ARing>
TILE_INLINE void reduce_across_cluster(Acc& acc, ARing& ring) {
  if (Acc::Block::Plan::parts() == 1) return;
  if constexpr (Acc::Block::computes) {
    wait(read_barrier(), *ring.combine_phase ^ 1);  // so that no warp gets a whole round ahead of the loader
    exchange_accumulators(acc, ring);
  } else {
    Acc::Block::Plan::wait_for_start();  // in case it has loaded nothing yet
    ptx::mbarrier_arrive(read_barrier());
    wait(read_barrier(), *ring.combine_phase);
  }
  *ring.combine_phase ^= 1;
}

}  // namespace tile::lowering
