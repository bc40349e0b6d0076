// The operators of reduce and scan. Besides what threads/collectives.cuh needs, each has:
//
//   commutative            Whether the order of the elements is free.
//   lift(x, index)         An element as a Value.
//   result(value, first)   What is stored for a reduction whose first element has that index.
//   empty_result<Out>()    What is stored for no elements.
#pragma once

#include "reduce/config.cuh"
#include "threads/keys.cuh"

namespace tilemint::kernels {

/// The library writes a Rule for a user's code: apply(x, extras...), and for `custom`, combine(a, b) and identity<V>().
struct NoTransform {
  template <class T>
  TILE_INLINE static T apply(T x) {
    return x;
  }
};

/// Whether x is further towards one end than y. A NaN beats every number at both ends, so that it is never lost.
template <bool is_max, class T>
TILE_INLINE bool beats(T x, T y) {
  return !(is_max ? x <= y : x >= y) && y == y;
}

/// The identity of max or min, which beats no other value.
template <bool is_max, class T>
TILE_INLINE T extremum_identity() {
  if constexpr (detail::is_same_v<T, bool>) {
    return !is_max;
  } else {
    return is_max ? detail::lowest<T>() : detail::highest<T>();
  }
}

template <Reduction kind, class Rule, class V>
struct ValueOperator {
  using Value = V;
  // Zeros of either sign are equal, so even a minimum's bits depend on the order. But any one order is repeatable.
  static constexpr bool commutative = kind != Reduction::custom;

  TILE_INLINE static V identity() {
    if constexpr (kind == Reduction::custom) {
      return Rule::template identity<V>();
    } else {
      return kind == Reduction::sum ? V{} : extremum_identity<kind == Reduction::max, V>();
    }
  }

  TILE_INLINE static V combine(V a, V b) {
    if constexpr (kind == Reduction::custom) {
      return Rule::combine(a, b);
    } else if constexpr (kind == Reduction::sum) {
      using Wrapping = conditional_t<detail::is_integer<V>, KeyOf<V>, V>;
      return static_cast<V>(static_cast<Wrapping>(a) + static_cast<Wrapping>(b));
    } else {
      return beats<kind == Reduction::max>(b, a) ? b : a;
    }
  }

  TILE_INLINE static V lift(auto x, Index /*index*/) { return detail::convert_to<V>(x); }
  TILE_INLINE static V result(V value, Index /*first*/) { return value; }
  template <class Out>
  TILE_INLINE static Out empty_result() {
    if constexpr (kind == Reduction::min || kind == Reduction::max) {
      return detail::convert_to<Out>(extremum_identity<kind == Reduction::max, Widened<Out>>());
    } else {
      return detail::convert_to<Out>(identity());
    }
  }
};

template <bool is_max, class V>
struct ArgOperator {
  struct alignas(16) Value {
    Index index;
    V value;
  };
  static constexpr bool commutative = true;

  TILE_INLINE static Value identity() { return {detail::highest<Index>(), extremum_identity<is_max, V>()}; }

  TILE_INLINE static Value combine(Value a, Value b) {
    const bool takes_later = beats<is_max>(b.value, a.value) || (!beats<is_max>(a.value, b.value) && b.index < a.index);
    return {takes_later ? b.index : a.index, takes_later ? b.value : a.value};
  }

  TILE_INLINE static Value lift(V x, Index index) { return {index, x}; }
  TILE_INLINE static Index result(Value value, Index first) { return value.index - first; }
  template <class Out>
  TILE_INLINE static Out empty_result() {
    return static_cast<Out>(-1);
  }
};

template <class Rule, class T, class... Extras>
using Transformed = decltype(+Rule::apply(Widened<T>{}, Extras{}...));

/// The type in which Terms, made from elements of T, are accumulated. No term is narrowed to Out; only the result is.
/// The library sizes scratch by an upper bound on its size. A narrow integer for Out counts as an int.
template <Reduction kind, class T, class Term, class Out>
TILE_INLINE auto accumulator() {
  using detail::is_integer;
  if constexpr (detail::is_same_v<Widened<T>, f32> && detail::is_same_v<Widened<Out>, f32>) {
    return f32{};
  } else if constexpr (!is_integer<Term>) {
    constexpr bool f32_is_enough = detail::is_same_v<Widened<Out>, f32> && sizeof(Term) <= 4;
    return conditional_t<f32_is_enough, f32, f64>{};
  } else if constexpr (kind == Reduction::sum) {
    // A sum that wraps around is right wherever its type holds the total.
    return conditional_t<is_integer<Out>, Out, conditional_t<sizeof(Term) == 8, f64, i64>>{};
  } else if constexpr (!is_integer<Out>) {
    return Widened<Out>{};  // rounding keeps the order
  } else if constexpr (kind == Reduction::custom) {
    return conditional_t<(sizeof(Term) > sizeof(Out)), Term, Out>{};
  } else {
    constexpr bool out_holds_terms = sizeof(Out) > sizeof(Term) && (Out(-1) < Out(0) || Term(-1) > Term(0));
    return conditional_t<out_holds_terms, Out, Term>{};
  }
}

/// An operator on elements of T, which the rule transforms first.
template <Reduction kind, class Rule, class T, class Out, class... Extras>
struct Operator
    : conditional_t<
          kind == Reduction::argmin || kind == Reduction::argmax,
          ArgOperator<kind == Reduction::argmax, Transformed<Rule, T, Extras...>>,
          ValueOperator<kind, Rule,
                        decltype(accumulator<kind, T, Transformed<Rule, T, Extras...>, decltype(+Widened<Out>{})>())>> {
  using Element = T;
  using Result = Out;
  /// A kernel has an unused parameter of this type, from which the library learns whether the transform gives floats.
  using TermKind = conditional_t<detail::is_integer<Transformed<Rule, T, Extras...>>, i32, f32>;

  TILE_INLINE static auto transform(T x, Index index, Extras... extras) {
    return Operator::lift(Rule::apply(detail::widen(x), extras...), index);
  }
  TILE_INLINE static Out finalize(auto value, Index first, bool is_empty) {
    return is_empty ? Operator::template empty_result<Out>() : detail::convert_to<Out>(Operator::result(value, first));
  }
};

}  // namespace tilemint::kernels
