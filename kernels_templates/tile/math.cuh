// Elementwise arithmetic on tiles. Types promote as in C++, with the 16-bit floats counting as float.
#pragma once

#include "tile/register_tile.cuh"

namespace tile {
namespace detail {

template <class T>
TILE_INLINE constexpr Widened<T> widen(T value) {
  return value;
}

template <class A, class B>
inline constexpr bool widens_to_double = false;
template <class Block, class T, int rows, int cols>
inline constexpr bool widens_to_double<Tile<Block, T, rows, cols>, double> = !is_same_v<T, double>;
template <class Block, class T, int rows, int cols>
inline constexpr bool widens_to_double<double, Tile<Block, T, rows, cols>> = !is_same_v<T, double>;

/// Gives the result of `a op= b` the type of a.
template <class Block, class T, int rows, int cols, class Result>
TILE_INLINE auto& assign(Tile<Block, T, rows, cols>& tile, const Result& result) {
  static_assert(Result::rows == rows && Result::cols == cols, "a compound assignment cannot make its tile larger");
  return tile = cast<T>(result);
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
  TILE_INLINE constexpr auto operator()(A a, B b) const {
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
  TILE_INLINE constexpr auto operator()(A a, B b) const {
    using T = decltype(widen(a) + widen(b));
    if constexpr (is_same_v<T, float>)
      return ::fminf(a, b);
    else if constexpr (is_same_v<T, double>)
      return ::fmin(T(a), T(b));
    else
      return min<T>(a, b);
  }
};

/// map() with the first function, or with the second if an operand is of f64.
template <class OfFloats, class OfDoubles, class... Operands>
TILE_INLINE auto in_float_or_double(OfFloats of_floats, OfDoubles of_doubles, const Operands&... operands) {
  if constexpr ((is_same_v<ElementOf<Operands>, double> || ...)) {
    return map(of_doubles, operands...);
  } else {
    return map(of_floats, operands...);
  }
}

/// Counts the limit from this thread's first column, so that each comparison is with a constant.
template <bool before, class Limit, class ATile>
TILE_INLINE auto keep(const Limit& limit, const ATile& tile, typename ATile::Element fill) {
  static_assert(is_integer<ElementOf<Limit>> && Broadcast<Limit>::cols == 1,
                "the limit is an integer, or a column of them");
  static_assert(Broadcast<Limit>::rows == 1 || Broadcast<Limit>::rows == ATile::rows,
                "a column of limits has one for each row of the tile");
  static_assert(check_layouts<typename ATile::Block, Limit>());
  using Cols = typename ATile::ColSide;
  return generate<ATile>([&](auto i, auto j) {
    const bool is_before = Cols::Axis::offset(j) < max(saturate_to_int(element_at(limit, i, 0)), 0) - Cols::first();
    return is_before == before ? element_at(tile, i, j) : fill;
  });
}

}  // namespace detail

// Defines a function of two operands twice, so that the calls in which a double scalar widens a tile get a warning.
#define TILE_WARNS_OF_DOUBLE                                                                                         \
  TILE_WARNS(                                                                                                        \
      "a double scalar makes this compute in f64, which is slower; write a float, such as 1.5F, or cast<f64>() the " \
      "tile")
#define TILE_OF_TWO(head, ...)                                                                                       \
  template <class A, class B>                                                                                        \
  TILE_INLINE auto head(const A& a, const B& b) requires(detail::AnyTile<A, B> && !detail::widens_to_double<A, B>) { \
    return __VA_ARGS__;                                                                                              \
  }                                                                                                                  \
  template <class A, class B>                                                                                        \
  TILE_WARNS_OF_DOUBLE TILE_INLINE auto head(const A& a, const B& b) requires detail::widens_to_double<A, B> {       \
    return __VA_ARGS__;                                                                                              \
  }
// NOLINTBEGIN(bugprone-macro-parentheses): the argument is an operator
#define TILE_BINARY_OPERATOR(op) \
  TILE_OF_TWO(operator op, map([](auto x, auto y) { return detail::widen(x) op detail::widen(y); }, a, b))
#define TILE_ARITHMETIC_OPERATOR(op)                                                                                   \
  TILE_BINARY_OPERATOR(op)                                                                                             \
  template <class A, class B>                                                                                          \
  TILE_INLINE auto& operator op##=(A& a, const B& b) requires(detail::AnyTile<A> && !detail::widens_to_double<A, B>) { \
    return detail::assign(a, a op b);                                                                                  \
  }                                                                                                                    \
  template <class A, class B>                                                                                          \
  TILE_WARNS_OF_DOUBLE TILE_INLINE auto& operator op##=(                                                               \
      A& a, const B& b) requires(detail::AnyTile<A> && detail::widens_to_double<A, B>) {                               \
    return detail::assign(a, cast<f64>(a) op b);                                                                       \
  }
// NOLINTEND(bugprone-macro-parentheses)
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
#define TILE_FUNCTION_OF_TWO(name)                                                               \
  TILE_OF_TWO(name, detail::in_float_or_double([](float x, float y) { return ::name##f(x, y); }, \
                                               [](double x, double y) { return ::name(x, y); }, a, b))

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
TILE_FUNCTION(floor, ::floor) TILE_FUNCTION(ceil, ::ceil) TILE_FUNCTION(rint, ::rint) TILE_FUNCTION(round, ::round)
TILE_FUNCTION(trunc, ::trunc) TILE_FUNCTION(expm1, ::expm1) TILE_FUNCTION(log1p, ::log1p) TILE_FUNCTION(log10, ::log10)
TILE_FUNCTION(cbrt, ::cbrt) TILE_FUNCTION(tan, ::tan) TILE_FUNCTION(asin, ::asin) TILE_FUNCTION(acos, ::acos)
TILE_FUNCTION(atan, ::atan) TILE_FUNCTION(sinh, ::sinh) TILE_FUNCTION(cosh, ::cosh) TILE_FUNCTION(erfc, ::erfc)
TILE_FUNCTION_OF_TWO(pow) TILE_FUNCTION_OF_TWO(atan2) TILE_FUNCTION_OF_TWO(fmod) TILE_FUNCTION_OF_TWO(copysign)
TILE_FUNCTION_OF_TWO(hypot)
TILE_OF_TWO(max, map(detail::Max{}, a, b)) TILE_OF_TWO(min, map(detail::Min{}, a, b))

#undef TILE_BINARY_OPERATOR
#undef TILE_ARITHMETIC_OPERATOR
#undef TILE_UNARY_OPERATOR
#undef TILE_FUNCTION
#undef TILE_FUNCTION_OF_TWO
#undef TILE_OF_TWO
#undef TILE_WARNS_OF_DOUBLE

/// On scalars too: the host lacks these three, and a GPU those for mixed types, such as an Index and an int.
template <class A, class B>
TILE_INLINE constexpr auto max(A a, B b) requires detail::is_element<A> && detail::is_element<B> {
  return detail::Max{}(a, b);
}
// clang-format on

template <class A, class B>
TILE_INLINE constexpr auto min(A a, B b) requires detail::is_element<A> && detail::is_element<B> {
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

/// A NaN gives `low`.
template <class A, class Low, class High>
TILE_INLINE auto clamp(const A& a, const Low& low, const High& high) requires detail::AnyTile<A, Low, High> {
  return tile::min(tile::max(a, low), high);
}

/// a * b + c, rounded once.
template <class A, class B, class C>
TILE_INLINE auto fma(const A& a, const B& b, const C& c) requires detail::AnyTile<A, B, C> {
  return detail::in_float_or_double([](float x, float y, float z) { return ::fmaf(x, y, z); },
                                    [](double x, double y, double z) { return ::fma(x, y, z); }, a, b, c);
}

template <class A>
TILE_INLINE auto isnan(const A& a) requires detail::AnyTile<A> {
  return a != a;  // NOLINT(misc-redundant-expression)
}

template <class A>
TILE_INLINE auto isinf(const A& a) requires detail::AnyTile<A> {
  return a == infinity || a == -infinity;
}

template <class A>
TILE_INLINE auto isfinite(const A& a) requires detail::AnyTile<A> {
  return a < infinity && a > -infinity;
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
TILE_INLINE auto keep_before(const End& end, const ATile& tile, Fill fill) {
  return detail::keep<true>(end, tile, detail::convert_to<typename ATile::Element>(fill));
}

/// Likewise, with `fill` before column `begin`.
template <class Begin, class ATile, class Fill>
TILE_INLINE auto keep_from(const Begin& begin, const ATile& tile, Fill fill) {
  return detail::keep<false>(begin, tile, detail::convert_to<typename ATile::Element>(fill));
}

}  // namespace tile
