// Adds up the sums of the blocks of a cluster. Each warp's rows go to one block, through that block's idle Ring.
#pragma once

#include "tile/access.cuh"
#include "tile/hopper/pipeline.cuh"
#include "tile/ptx/shared.cuh"

namespace tile::lowering {

template <class Sum, class ARing>
TILE_INLINE void exchange_sums(Sum& sum, const ARing& ring) {
  using Plan = typename Sum::Block::Plan;
  using T = typename Sum::Element;
  static_assert(is_same_v<T, float> || is_same_v<T, i32>, "on Hopper, combine() takes a tile of float or i32");
  constexpr u32 piece_bytes = 32 * 16;
  constexpr u32 warp_bytes = Sum::RowSide::count * Sum::ColSide::count / 4 * piece_bytes;
  // A block keeps ceil(warps / parts) warps' rows, from parts - 1 others: most of all with 7 parts and 8 warps.
  constexpr int most_shares = Plan::warps == 4 ? 7 : Plan::warps == 8 ? 12 : 14;
  static_assert(most_shares * warp_bytes <= ARing::template stages<typename Sum::Block> * ARing::stage_bytes,
                "this Ring is too small to combine() a tile of this size");

  const u32 lane = threadIdx.x % 32;
  const u32 warp = Plan::warp();
  const u32 others = Plan::parts() - 1;
  const u32 keeper = Plan::keeper(warp);
  const bool keeps = keeper == Plan::part();
  const u32 shares = ring.data + warp / Plan::parts() * others * warp_bytes + 16 * lane;
  const auto piece_of = [](int i, int j) { return (i * Sum::ColSide::count + j) / 4 * piece_bytes; };

  if (lane <= others) ptx::mbarrier_arrive_in_cluster(ptx::in_member(idle_barrier(), lane));
  if (lane == 0) ptx::mbarrier_arrive_expecting(landed_barrier(), keeps ? others * warp_bytes : 0);
  wait(idle_barrier(), *ring.combine_phase);
  if (keeps) {
    wait(landed_barrier(), *ring.combine_phase);
    TILE_NO_UNROLL
    for (u32 other = 0; other < others; ++other) {
      each_register<Sum, 4>([&](int i, int j) {
        const auto piece = shared_as<Vector<T, 4>>(shares + other * warp_bytes + piece_of(i, j));
        TILE_UNROLL
        for (int v = 0; v < 4; ++v) sum.registers.at[i][j + v] += piece.at[v];
      });
    }
    ptx::fence_async_shared();
  } else {
    const u32 to = ptx::in_member(shares + (Plan::part() - (Plan::part() > keeper ? 1 : 0)) * warp_bytes, keeper);
    const u32 barrier = ptx::in_member(landed_barrier(), keeper);
    each_register<Sum, 4>([&](int i, int j) { ptx::send(to + piece_of(i, j), &sum.registers.at[i][j], barrier); });
    // A store to an Output skips these rows. Any other use must not pass this block's part off as the total.
    each_register<Sum>(
        [&](int i, int j) { sum.registers.at[i][j] = bit_cast<T>(is_same_v<T, float> ? 0x7FC00000U : 0x80000000U); });
  }
  __syncwarp();
  if (lane == 0) ptx::mbarrier_arrive(read_barrier());
}

template <class Sum, class ARing>
TILE_INLINE void add_across_cluster(Sum& sum, ARing& ring) {
  if (Sum::Block::Plan::parts() == 1) return;
  if constexpr (Sum::Block::computes) {
    wait(read_barrier(), *ring.combine_phase ^ 1);  // so that no warp gets a whole round ahead of the loader
    exchange_sums(sum, ring);
  } else {
    Sum::Block::Plan::wait_for_start();  // in case it has loaded nothing yet
    ptx::mbarrier_arrive(read_barrier());
    wait(read_barrier(), *ring.combine_phase);
  }
  *ring.combine_phase ^= 1;
}

}  // namespace tile::lowering
