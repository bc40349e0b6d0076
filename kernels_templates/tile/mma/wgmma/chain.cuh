// chain() on wgmma. A warpgroup issues one step's second product together with the next step's first. The warpgroups
// ping-pong, so that each one's elementwise work runs under its own second product and those of the others.
#pragma once

#include "tile/mma/wgmma/multiply.cuh"

namespace tile::lowering {

/// Named barriers pass the right to issue wgmma from each warpgroup to the next.
template <class Plan>
struct PingPong {
  u32 warpgroup;

  /// The last warpgroup hands the first its first turn, and so keeps its own final one.
  TILE_INLINE void open() const {
    if (is_last()) pass(false);
  }
  TILE_INLINE void wait() const {
    if constexpr (Plan::warpgroups > 1) ptx::named_barrier(first_ping_pong_barrier + warpgroup, 256);
  }
  TILE_INLINE void pass(bool is_final) const {
    if (Plan::warpgroups == 1 || (is_final && is_last())) return;
    ptx::named_barrier_arrive(first_ping_pong_barrier + (is_last() ? 0 : warpgroup + 1), 256);
  }

 private:
  TILE_INLINE bool is_last() const { return warpgroup == Plan::warpgroups - 1; }
};

template <class Chain, class Firsts, class Seconds>
TILE_INLINE void load_chain(const Chain& chain, Firsts& firsts, Seconds& seconds) {
  using Block = typename Chain::Block;
  if constexpr (!Chain::left_was_loaded) {
    look_ahead_by<Block>(firsts, chain.count, [&](int number) {
      prefetch_stage<Block>(firsts, chain.first_of(number));
      prefetch_stage<Block>(seconds, chain.second_of(number));
    });
  }
  TILE_NO_UNROLL
  for (int number = 0; number < chain.count; ++number) {
    const auto first = chain.first_of(number);
    const auto second = chain.second_of(number);
    next_stage<Block>(firsts, first);
    next_stage<Block>(seconds, second);
  }
}

/// Keeps the compiler from moving the work on these weights past a wait.
template <class Result>
TILE_INLINE void fence_weights(Result& result) {
  if constexpr (!is_tile<Result>) {
    fence_weights(result.weights);
  } else if constexpr (is_same_v<typename Result::Element, float>) {
    fence_operand(result);
  }
}

/// `left` is a shared tile or Fragments, and there is at least one step.
template <class Chain, class Acc, class Left, class Firsts, class Seconds>
TILE_INLINE void multiply_chain(const Chain& chain, Acc& acc, const Left& left, Firsts& firsts, Seconds& seconds) {
  using Block = typename Chain::Block;
  const u32 warpgroup = Block::Plan::warp() / 4;
  const PingPong<typename Block::Plan> ping_pong{warpgroup};
  typename Chain::Scores scores{};  // left undefined, they would make ptxas wait for each instruction of a product

  const auto start_first = [&](int number, bool is_loaded) {
    const int stage = next_stage<Block>(firsts, chain.first_of(number), is_loaded);
    issue_wgmma<false>(scores, left, typename Chain::First{firsts.address(stage)}, opaque(warpgroup));
    return stage;
  };
  const auto end_first = [&](int number, int stage) {
    fence_operand(scores);
    release_after_wgmma<Block>(firsts, stage);
    if (is_shared_tile<Left> && number + 1 == chain.count) chain.free_left();
  };

  const int opening = start_first(0, false);
  if (chain.count > 1) ping_pong.open();
  ptx::wgmma_wait<0>();
  end_first(0, opening);
  int previous = 0;
  TILE_NO_UNROLL
  for (int number = 0;; ++number) {
    const bool second_is_loaded = peek(seconds);
    auto result = chain.between(number, scores);
    const bool rescales = Chain::rescales(result);
    fence_weights(result);
    const bool first_is_loaded = peek(firsts);
    // The branch in this wait also keeps ptxas from lifting the next one above the elementwise work.
    const int second = next_stage<Block>(seconds, chain.second_of(number), second_is_loaded);
    ptx::wgmma_wait<0>();
    fence_operand(acc);
    fence_weights(result);
    if (number > 0) release_after_wgmma<Block>(seconds, previous);
    previous = second;
    const Fragments weights(Chain::weights_of(result));
    const auto start_second = [&] {
      if (rescales) Chain::rescale(acc, result);
      fence_operand(acc);
      issue_wgmma<true>(acc, weights, typename Chain::Second{seconds.address(second)}, warpgroup);
    };
    if (number + 1 == chain.count) {
      start_second();
      ptx::wgmma_wait<0>();
      fence_operand(acc);
      return release_after_wgmma<Block>(seconds, second);
    }
    fence_operand(acc);
    ping_pong.wait();
    const int first = start_first(number + 1, first_is_loaded);
    start_second();
    ping_pong.pass(number + 2 == chain.count);
    ptx::wgmma_wait<1>();
    end_first(number + 1, first);
  }
}

/// A warpgroup with no work still frees each stage, and passes its turns on.
template <class Chain, class Firsts, class Seconds>
TILE_INLINE void skip_chain(const Chain& chain, Firsts& firsts, Seconds& seconds) {
  using Block = typename Chain::Block;
  const PingPong<typename Block::Plan> ping_pong{Block::Plan::warp() / 4};
  const auto skip = [](auto& ring) {
    wait(full_barrier(ring.barriers, ring.stage), ring.phase);
    release_after_wgmma<Block>(ring, ring.stage);
    ring.template advance<Block>();
  };
  chain.free_left();
  if (chain.count > 1) ping_pong.open();
  TILE_NO_UNROLL
  for (int number = 0; number < chain.count; ++number) {
    skip(firsts);
    skip(seconds);
    if (number + 1 == chain.count) break;
    ping_pong.wait();
    ping_pong.pass(number + 2 == chain.count);
  }
}

template <class Chain, class Acc, class Left, class Firsts, class Seconds>
TILE_INLINE void chain(const Chain& chain, Acc& acc, const Left& left, Firsts& firsts, Seconds& seconds) {
  using Block = typename Chain::Block;
  if constexpr (!Block::computes) {
    load_chain(chain, firsts, seconds);
  } else if (chain.count <= 0 || !chain.is_wanted) {
    skip_chain(chain, firsts, seconds);
  } else {
    multiply_chain(chain, acc, left_operand<Acc>(left), firsts, seconds);
  }
}

}  // namespace tile::lowering
