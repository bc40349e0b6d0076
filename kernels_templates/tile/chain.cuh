// A loop of two products with elementwise work between them, as in attention.
#pragma once

#include "tile/math.cuh"
#include "tile/product.cuh"

namespace tile {

/// What chain()'s function gives if the accumulator must be multiplied by a column of factors.
template <class Weights, class Factor>
struct Rescaled {
  Weights weights;
  Factor factor;
};
template <class Weights, class Factor>
Rescaled(Weights, Factor) -> Rescaled<Weights, Factor>;

namespace detail {

/// Whether a tile is true in any element that this thread's warp holds.
template <class Mask>
TILE_INLINE bool in_any_lane([[maybe_unused]] const Mask& holds) {
  bool found = false;
  if constexpr (Mask::Block::computes) {  // the loader may be one thread, and would wait for its warp's votes for ever
    each_register<Mask>([&](int i, int j) { found |= holds.registers.at[i][j]; });
    found = Mask::Block::Plan::warp_any(found);
  }
  return found;
}

struct NothingToFree {
  TILE_INLINE void operator()() const {}
};

/// What a lowering is told of a chain. Its functions take a step's number.
template <class Acc, class FirstOf, class SecondOf, class Between, class FreeLeft>
struct Chain {
  using Block = typename Acc::Block;
  template <class LoadsOf>
  using SharedOf = typename remove_cvref_t<decltype(get<0>(declval<LoadsOf>()(0)))>::template Shared<Block>;
  using First = SharedOf<FirstOf>;
  using Second = SharedOf<SecondOf>;
  using Scores = Tile<Block, float, Acc::rows, First::cols>;
  using Weights = Tile<Block, typename Second::Element, Acc::rows, First::cols>;
  static constexpr bool left_was_loaded = !is_same_v<remove_cvref_t<FreeLeft>, NothingToFree>;

  int count;
  bool is_wanted;
  FirstOf first_of;
  SecondOf second_of;
  Between between;
  FreeLeft free_left;  ///< To be called once, when the left operand is no longer read.

  template <class Result>
  TILE_INLINE static Weights weights_of(const Result& result) {
    if constexpr (is_tile<Result>) {
      static_assert(Result::rows == Scores::rows && Result::cols == Scores::cols,
                    "chain()'s function gives a tile of the scores' shape, or Rescaled{tile, factors}");
      return cast<typename Second::Element>(result);
    } else {
      return weights_of(result.weights);
    }
  }

  /// Whether any of this warp's factors is not 1. In an online softmax, that is soon rare.
  template <class Result>
  TILE_INLINE static bool rescales([[maybe_unused]] const Result& result) {
    if constexpr (is_tile<Result>) {
      return false;
    } else {
      return in_any_lane(full<1, 1>(Block{}, 1.0F) != result.factor);
    }
  }

  template <class Result>
  TILE_INLINE static void rescale([[maybe_unused]] Acc& acc, [[maybe_unused]] const Result& result) {
    if constexpr (!is_tile<Result>) acc *= result.factor;
  }

  /// One step with nothing overlapped.
  template <class Left>
  TILE_INLINE void plain_step(int number, Acc& acc, const Left& left, const First& first, const Second& second) const {
    const auto result = between(number, dot(Block{}, left, first));
    if (rescales(result)) rescale(acc, result);
    mma(acc, weights_of(result), second);
  }
};

template <class Left>
TILE_INLINE auto take_release(Left&& left) {
  if constexpr (requires { static_cast<Left&&>(left).defer_release(); }) {
    return static_cast<Left&&>(left).defer_release();
  } else {
    return NothingToFree{};
  }
}

}  // namespace detail

/// For each step, with `where(step)` being Loads{first, second}, of which each goes through its own ring:
///
///     weights = between(step, left * first)
///     acc    += cast<T>(weights) * second
///
/// If `between` gives Rescaled{weights, factors}, the accumulator is first multiplied by the factors.
///
/// On Hopper, `between` runs while the tensor cores work on the products of neighbouring steps. So it must not use
/// `acc`, loads through rings, products, share(), or reductions down columns. A `left` that comes straight from load()
/// gives up its stage after its last product. A warpgroup for which `is_wanted`, from has_rows(), is false may leave
/// out its share of the work.
template <class Acc, class Left, class Firsts, class Seconds, class Where, class Between>
TILE_INLINE auto chain(Acc& acc, Left&& left, Firsts& firsts, Seconds& seconds, const Steps& steps, Where where,
                       Between between, bool is_wanted = true) {
  using namespace detail;
  static_assert(Firsts::tiles == 1 && Seconds::tiles == 1, "chain() takes two Rings of one Input each");
  static_assert(Seconds::template stages<typename Acc::Block> > 1, "chain()'s second Ring needs at least two stages");
  static_assert(
      requires { get<1>(where(Index{})); } && !requires { get<2>(where(Index{})); },
      "chain() loads two tiles at each step: give Loads{first, second}");
  static_assert(check_ring_use<typename Acc::Block>());
  expect(static_cast<const void*>(&firsts) != &seconds, "chain() needs two different Rings");
  const auto first_at = [&](Index step) { return get<0>(where(step)); };
  const auto second_at = [&](Index step) { return get<1>(where(step)); };
  const auto first_of = loads_by_number<Firsts>(steps, first_at);
  const auto second_of = loads_by_number<Seconds>(steps, second_at);
  const auto work = [&](int number, const auto& scores) { return between(steps[number], scores); };
  const auto free_left = take_release(static_cast<Left&&>(left));
  using TheChain = Chain<Acc, decltype(first_of), decltype(second_of), decltype(work), decltype(free_left)>;
  static_assert(check_product<typename TheChain::Scores, remove_cvref_t<Left>, typename TheChain::First>());
  static_assert(check_product<Acc, typename TheChain::Weights, typename TheChain::Second>());
  static_assert(is_half<typename TheChain::First::Element> || is_fp8<typename TheChain::First::Element>,
                "chain() multiplies bf16 or f16, or in its first product fp8");
  lowering::chain(TheChain{steps.count, is_wanted, first_of, second_of, work, free_left}, acc, left, firsts, seconds);
}

}  // namespace tile
