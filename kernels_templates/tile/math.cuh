// Elementwise arithmetic on tiles. Types promote as in C++, with the 16-bit floats counting as float.
#pragma once

#include "tile/register_tile.cuh"

namespace tile {
namespace detail {

template <class T>
TILE_INLINE Widened<T> widen(T value) {
  return value;
}

/// Gives the result of `a op= b` the type of a.
template <class Block, class T, int rows, int cols, class Result>
TILE_INLINE void assign(Tile<Block, T, rows, cols>& tile, const Result& result) {
  static_assert(Result::rows == rows && Result::cols == cols, "a compound assignment cannot make its tile larger");
  tile = cast<T>(result);
}

TILE_INLINE float rsqrtf(float x) {
#if TILE_ON_GPU
  return ::rsqrtf(x);
#else
  return 1.0F / std::sqrt(x);
#endif
}
TILE_INLINE double rsqrt(double x) { return 1.0 / ::sqrt(x); }
TILE_INLINE float sigmoidf(float x) { return 1.0F / (1.0F + ::expf(-x)); }
TILE_INLINE double sigmoid(double x) { return 1.0 / (1.0 + ::exp(-x)); }

/// The greater and the lesser of two values. As in fmax and fmin, a NaN loses.
struct Max {
  template <class A, class B>
  TILE_INLINE auto operator()(A a, B b) const {
    using T = decltype(widen(a) + widen(b));
    if constexpr (is_same_v<T, float>)
      return ::fmaxf(a, b);
    else if constexpr (is_same_v<T, double>)
      return ::fmax(T(a), T(b));
    else
      return max<T>(a, b);
  }
};
struct Min {
  template <class A, class B>
  TILE_INLINE auto operator()(A a, B b) const {
    using T = decltype(widen(a) + widen(b));
    if constexpr (is_same_v<T, float>)
      return ::fminf(a, b);
    else if constexpr (is_same_v<T, double>)
      return ::fmin(T(a), T(b));
    else
      return min<T>(a, b);
  }
};

/// Counts the limit from this thread's first column, so that each comparison is with a constant.
template <bool before, class Limit, class ATile>
TILE_INLINE ATile keep(const Limit& limit, const ATile& tile, typename ATile::Element fill) {
  static_assert(is_integer<ElementOf<Limit>> && Broadcast<Limit>::cols == 1,
                "the limit is an integer, or a column of them");
  using Cols = typename ATile::ColSide;
  return generate<ATile>([&](auto i, auto j) {
    const bool is_before = Cols::Axis::offset(j) < max(saturate_to_int(element_at(limit, i, 0)), 0) - Cols::first();
    return is_before == before ? element_at(tile, i, j) : fill;
  });
}

}  // namespace detail

#define TILE_BINARY_OPERATOR(op)                                                           \
  template <class A, class B>                                                              \
  TILE_INLINE auto operator op(const A& a, const B& b) requires detail::AnyTile<A, B> {    \
    return map([](auto x, auto y) { return detail::widen(x) op detail::widen(y); }, a, b); \
  }
#define TILE_ARITHMETIC_OPERATOR(op)                                            \
  TILE_BINARY_OPERATOR(op)                                                      \
  template <class A, class B>                                                   \
  TILE_INLINE A& operator op##=(A& a, const B& b) requires detail::AnyTile<A> { \
    detail::assign(a, a op b);                                                  \
    return a;                                                                   \
  }
#define TILE_UNARY_OPERATOR(op)                                          \
  template <class A>                                                     \
  TILE_INLINE auto operator op(const A& a) requires detail::AnyTile<A> { \
    return map([](auto x) { return op detail::widen(x); }, a);           \
  }
// `function` takes a double, and `function` with an f appended takes a float.
#define TILE_FUNCTION(name, function)                               \
  template <class A>                                                \
  TILE_INLINE auto name(const A& a) requires detail::AnyTile<A> {   \
    if constexpr (detail::is_same_v<typename A::Element, double>) { \
      return map([](double x) { return function(x); }, a);          \
    } else {                                                        \
      return map([](float x) { return function##f(x); }, a);        \
    }                                                               \
  }

// clang-format off
TILE_ARITHMETIC_OPERATOR(+) TILE_ARITHMETIC_OPERATOR(-) TILE_ARITHMETIC_OPERATOR(*) TILE_ARITHMETIC_OPERATOR(/)
TILE_ARITHMETIC_OPERATOR(%) TILE_ARITHMETIC_OPERATOR(&) TILE_ARITHMETIC_OPERATOR(|) TILE_ARITHMETIC_OPERATOR(^)
TILE_ARITHMETIC_OPERATOR(<<) TILE_ARITHMETIC_OPERATOR(>>)
TILE_BINARY_OPERATOR(<) TILE_BINARY_OPERATOR(<=) TILE_BINARY_OPERATOR(>) TILE_BINARY_OPERATOR(>=)
TILE_BINARY_OPERATOR(==) TILE_BINARY_OPERATOR(!=) TILE_BINARY_OPERATOR(&&) TILE_BINARY_OPERATOR(||)
TILE_UNARY_OPERATOR(-) TILE_UNARY_OPERATOR(!) TILE_UNARY_OPERATOR(~)
TILE_FUNCTION(exp, ::exp) TILE_FUNCTION(exp2, ::exp2) TILE_FUNCTION(log, ::log) TILE_FUNCTION(log2, ::log2)
TILE_FUNCTION(sqrt, ::sqrt) TILE_FUNCTION(rsqrt, detail::rsqrt) TILE_FUNCTION(sin, ::sin) TILE_FUNCTION(cos, ::cos)
TILE_FUNCTION(tanh, ::tanh) TILE_FUNCTION(erf, ::erf) TILE_FUNCTION(sigmoid, detail::sigmoid)
TILE_FUNCTION(floor, ::floor) TILE_FUNCTION(ceil, ::ceil) TILE_FUNCTION(rint, ::rint)

#undef TILE_BINARY_OPERATOR
#undef TILE_ARITHMETIC_OPERATOR
#undef TILE_UNARY_OPERATOR
#undef TILE_FUNCTION

template <class A, class B>
TILE_INLINE auto max(const A& a, const B& b) requires detail::AnyTile<A, B> {
  return map(detail::Max{}, a, b);
}
// clang-format on

template <class A, class B>
TILE_INLINE auto min(const A& a, const B& b) requires detail::AnyTile<A, B> {
  return map(detail::Min{}, a, b);
}

/// On scalars too: the host lacks these three, and a GPU those for mixed types, such as an Index and an int.
template <class A, class B>
TILE_INLINE auto max(A a, B b) requires detail::is_element<A> && detail::is_element<B> {
  return detail::Max{}(a, b);
}

template <class A, class B>
TILE_INLINE auto min(A a, B b) requires detail::is_element<A> && detail::is_element<B> {
  return detail::Min{}(a, b);
}

template <class A>
TILE_INLINE auto rsqrt(A a) requires detail::is_element<A> {
  if constexpr (detail::is_same_v<A, double>)
    return detail::rsqrt(a);
  else
    return detail::rsqrtf(a);
}

template <class A>
TILE_INLINE auto abs(const A& a) requires detail::AnyTile<A> {
  if constexpr (detail::is_same_v<typename A::Element, u32> || detail::is_same_v<typename A::Element, u64>) {
    return a;
  } else {
    return max(a, -a);
  }
}

template <class A, class B>
TILE_INLINE auto pow(const A& a, const B& b) requires detail::AnyTile<A, B> {
  if constexpr (detail::is_same_v<detail::ElementOf<A>, double> || detail::is_same_v<detail::ElementOf<B>, double>) {
    return map([](double x, double y) { return ::pow(x, y); }, a, b);
  } else {
    return map([](float x, float y) { return ::powf(x, y); }, a, b);
  }
}

/// `condition ? a : b` for each element.
template <class Condition, class A, class B>
TILE_INLINE auto select(const Condition& condition, const A& a, const B& b) requires detail::AnyTile<Condition, A, B> {
  const auto choose = [](bool first, auto x, auto y) {
    if constexpr (detail::is_same_v<decltype(x), decltype(y)>) {
      return first ? x : y;
    } else {
      return first ? detail::widen(x) : detail::widen(y);
    }
  };
  return map(choose, condition, a, b);
}

/// The tile with `fill` from column `end` on, where `end` is an integer or a column of them. It takes a third fewer
/// instructions than select() over col_indices().
template <class End, class ATile, class Fill>
TILE_INLINE ATile keep_before(const End& end, const ATile& tile, Fill fill) {
  return detail::keep<true>(end, tile, detail::convert_to<typename ATile::Element>(fill));
}

/// Likewise, with `fill` before column `begin`.
template <class Begin, class ATile, class Fill>
TILE_INLINE ATile keep_from(const Begin& begin, const ATile& tile, Fill fill) {
  return detail::keep<false>(begin, tile, detail::convert_to<typename ATile::Element>(fill));
}

}  // namespace tile
