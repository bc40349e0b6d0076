// A loop of two products with elementwise work between them, as in attention.
#pragma once

#include "tile/math.cuh"
#include "tile/product.cuh"

namespace tile {

/// What chain()'s function gives if the sum so far must be multiplied by a column of factors.
template <class Weights, class Factor>
struct Rescaled {
  Weights weights;
  Factor factor;
  bool changes = true;  ///< Belongs to RunningSoftmax, which knows when all of a warp's factors are 1.
};
template <class Weights, class Factor>
Rescaled(Weights, Factor) -> Rescaled<Weights, Factor>;

namespace detail {

struct NothingToFree {
  TILE_INLINE void operator()() const {}
};

/// What a lowering is told of a chain. Its functions take a step's number.
template <class Sum, class FirstOf, class SecondOf, class Between, class FreeLeft>
struct Chain {
  using Block = typename Sum::Block;
  template <class LoadsOf>
  using SharedOf = typename remove_cvref_t<decltype(get<0>(declval<LoadsOf>()(0)))>::template Shared<Block>;
  using First = SharedOf<FirstOf>;
  using Second = SharedOf<SecondOf>;
  using Scores = Tile<Block, float, Sum::rows, First::cols>;
  using Weights = Tile<Block, typename Second::Element, Sum::rows, First::cols>;
  static constexpr bool left_was_loaded = !is_same_v<remove_cvref_t<FreeLeft>, NothingToFree>;

  int count;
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

  template <class Result>
  TILE_INLINE static void rescale([[maybe_unused]] Sum& sum, [[maybe_unused]] const Result& result) {
    if constexpr (!is_tile<Result>) {
      if (result.changes) sum *= result.factor;
    }
  }

  /// One step with nothing overlapped.
  template <class Left>
  TILE_INLINE void plain_step(int number, Sum& sum, const Left& left, const First& first, const Second& second) const {
    const auto result = between(number, dot(left, first));
    rescale(sum, result);
    mma(sum, weights_of(result), second);
  }
};

template <class Left>
TILE_INLINE auto take_over(Left&& left) {
  if constexpr (requires { static_cast<Left&&>(left).hand_over(); }) {
    return static_cast<Left&&>(left).hand_over();
  } else {
    return NothingToFree{};
  }
}

}  // namespace detail

/// For each step, with `where(step)` being Loads{first, second}, of which each goes through its own ring:
///
///     weights = between(step, left * first)
///     sum    += cast<T>(weights) * second
///
/// If `between` gives Rescaled{weights, factors}, the sum is first multiplied by the factors.
///
/// On Hopper, `between` runs while the tensor cores work on the products of neighbouring steps. So it must not use
/// `sum`, loads through rings, products, share(), or reductions down columns. A `left` that comes straight from load()
/// gives up its stage after its last product.
template <class Sum, class Left, class Firsts, class Seconds, class Where, class Between>
TILE_INLINE void chain(Sum& sum, Left&& left, Firsts& firsts, Seconds& seconds, const Steps& steps, Where where,
                       Between between) {
  using namespace detail;
  static_assert(Firsts::tiles == 1 && Seconds::tiles == 1, "chain() takes two Rings of one Input each");
  static_assert(Seconds::template stages<typename Sum::Block> > 1, "chain()'s second Ring needs at least two stages");
  static_assert(
      requires { get<1>(where(Index{})); } && !requires { get<2>(where(Index{})); },
      "chain() loads two tiles at each step: give Loads{first, second}");
  expect(static_cast<const void*>(&firsts) != &seconds, "chain() needs two different Rings");
  const auto first_at = [&](Index step) { return get<0>(where(step)); };
  const auto second_at = [&](Index step) { return get<1>(where(step)); };
  const auto first_of = loads_by_number<Firsts>(steps, first_at);
  const auto second_of = loads_by_number<Seconds>(steps, second_at);
  const auto work = [&](int number, const auto& scores) { return between(steps[number], scores); };
  const auto free_left = take_over(static_cast<Left&&>(left));
  using TheChain = Chain<Sum, decltype(first_of), decltype(second_of), decltype(work), decltype(free_left)>;
  static_assert(check_product<typename TheChain::Scores, remove_cvref_t<Left>, typename TheChain::First>());
  static_assert(check_product<Sum, typename TheChain::Weights, typename TheChain::Second>());
  static_assert(is_half<typename TheChain::First::Element>, "chain() multiplies bf16 or f16");
  lowering::chain(TheChain{steps.count, first_of, second_of, work, free_left}, sum, left, firsts, seconds);
}

}  // namespace tile
