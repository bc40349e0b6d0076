// wide_chain() on wgmma. The first warpgroup hands the second its weights and factors, and does not wait for it.
#pragma once

#include "tile/mma/wgmma/multiply.cuh"

namespace tile::lowering {

template <class Scores, class Acc, class Left, class ARing, class T, int keys, class LoadsOf, class SecondOf,
          class Between>
TILE_INLINE void wide_chain(Acc& acc, const Left& left, ARing& ring, const Scratch<T, 64, keys>& scratch, int count,
                            LoadsOf loads_of, SecondOf second_of, Between between) {
  using Block = typename Acc::Block;
  using Plan = typename Block::Plan;
  using Factors = Vector<float, 2>;
  constexpr int written = first_ping_pong_barrier;
  constexpr int read = first_ping_pong_barrier + 1;
  const SharedTile<Block, T, 64, keys, row_major> weights{scratch.address};
  Factors& handed = static_cast<Factors*>(Plan::exchange())[threadIdx.x % 128];

  const auto add_product = [&](const auto& of_weights, const auto& second, Factors factors, u32 warpgroup) {
    if (Plan::warp_any(factors.at[0] != 1 || factors.at[1] != 1))
      each_register<Acc>([&](int i, int j) { acc.registers.at[i][j] *= factors.at[i]; });
    fence_operand(acc);
    issue_wgmma<true>(acc, of_weights, second, warpgroup);
    ptx::wgmma_wait<0>();
    fence_operand(acc);
  };
  const auto each_step = [&](auto work) {
    TILE_NO_UNROLL
    for (int number = 0; number < count; ++number) {
      const auto loads = loads_of(number);
      const int stage = next_stage<Block>(ring, loads);
      ring.template with_tiles<Block>(stage, loads, [&](const auto&... tiles) { work(number, tiles...); });
      release_after_wgmma<Block>(ring, stage);
    }
  };

  if (Plan::warp() < 4) {
    Scores scores{};
    each_step([&](int number, const auto& first, const auto&... more) {
      issue_wgmma<false>(scores, left_operand<Scores>(left), transposed(first), 0);
      ptx::named_barrier(read, 256);
      ptx::wgmma_wait<0>();
      fence_operand(scores);
      const auto result = between(number, scores);
      const Fragments fragments(cast<T>(result.weights));
      const Factors factors{result.factor.registers.at[0][0], result.factor.registers.at[1][0]};
      each_fragment<Scores>(
          weights, [&](u32 address, int down, int across) { ptx::stmatrix(address, fragments.words[down][across]); });
      handed = factors;
      ptx::fence_proxy_async();
      ptx::named_barrier_arrive(written, 256);
      add_product(fragments, second_of(first, more...), factors, 0);
    });
    ptx::named_barrier(read, 256);
  } else {
    ptx::named_barrier_arrive(read, 256);
    each_step([&](int /*number*/, const auto&... tiles) {
      ptx::named_barrier(written, 256);
      add_product(weights, second_of(tiles...), handed, 1);
      ptx::named_barrier_arrive(read, 256);
    });
  }
  Plan::sync();  // or the second's next arrival could overtake the first's last wait
}

}  // namespace tile::lowering
