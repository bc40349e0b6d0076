// chain() for a sum that is too wide for one warpgroup, as in multi-head latent attention.
#pragma once

#include "tile/chain.cuh"
#include "tile/hints.cuh"
#include "tile/reshape.cuh"
#include "tile/softmax.cuh"

#if TILE_HAS_WGMMA
#include "tile/mma/wgmma/wide_chain.cuh"
#endif

namespace tile {

/// Like chain(), for a sum of 64 rows beside which two warpgroups stand. `where(step)` is Loads{a} or Loads{a, b}:
///
///     Rescaled{weights, factors} = between(step, left * transposed(a))
///     acc = acc * factors + cast<T>(weights) * the first columns of the last tile
///
/// The scores have the layout of first_warpgroup(), and only that calls `between`: for half of them, a product would
/// take longer to read `left` than to multiply. The weights go through `scratch`.
template <class Acc, class Left, class ARing, class T, int keys, class Where, class Between>
TILE_INLINE auto wide_chain(Acc& acc, const Left& left, ARing& ring, const Scratch<T, 64, keys>& scratch,
                            const Steps& steps, Where where, Between between) {
  using namespace detail;
  using Block = typename Acc::Block;
  static_assert(Acc::rows == 64 && Block::layout.across == 2, "wide_chain() takes a sum of 64 rows, with 'warps = 8'");
  static_assert(is_shared_tile<Left>, "wide_chain() takes a left operand in shared memory");
  static_assert(check_ring_use<Block>());
  const auto of_scores = first_warpgroup<keys>(Block{});
  const auto second_of = [](const auto&... tiles) { return columns<0, Acc::cols>((tiles, ...)); };
#if TILE_HAS_WGMMA
  if constexpr (Block::computes) {
    const auto work = [&](int number, const auto& scores) { return between(steps[number], scores); };
    lowering::wide_chain<TileIn<decltype(first_warpgroup<keys>(Block{})), float, 0, 0>>(
        acc, left, ring, scratch, steps.count, loads_by_number<ARing>(steps, where), second_of, work);
  } else
#endif
    for_each(Block{}, ring, steps, where, [&](Index step, const auto& first, const auto&... more) {
      Rescaled result{zeros(of_scores), zeros<float, 0, 1>(of_scores)};
      if (has_rows(of_scores, 64)) result = between(step, dot(of_scores, left, transposed(first)));
      const auto weights = share(scratch, result.weights);
      rescale(acc, convert_layout(Block{}, result.factor));
      mma(acc, weights, second_of(first, more...));
    });
}

}  // namespace tile
