// The little of <type_traits> and <tuple> that the language needs. Including the real ones costs a second a compile.
#pragma once

#include "tile/core/config.cuh"

namespace tile::detail {

template <class A, class B>
inline constexpr bool is_same_v = false;
template <class A>
inline constexpr bool is_same_v<A, A> = true;

template <class T>
struct RemoveCvref {
  using Type = T;
};
template <class T>
struct RemoveCvref<const T> : RemoveCvref<T> {};
template <class T>
struct RemoveCvref<T&> : RemoveCvref<T> {};
template <class T>
using remove_cvref_t = typename RemoveCvref<T>::Type;

template <bool first, class A, class B>
struct Conditional {
  using Type = A;
};
template <class A, class B>
struct Conditional<false, A, B> {
  using Type = B;
};
template <bool first, class A, class B>
using conditional_t = typename Conditional<first, A, B>::Type;

/// A value of type T, for unevaluated expressions.
template <class T>
T&& declval();

template <class...>
inline constexpr bool always_false = false;

template <int... I>
struct index_sequence {};
template <int count, int... I>
struct CountUp : CountUp<count - 1, count - 1, I...> {};
template <int... I>
struct CountUp<0, I...> {
  using Type = index_sequence<I...>;
};
template <int count>
using make_index_sequence = typename CountUp<count>::Type;

template <int first, int... I, class F>
TILE_INLINE void call_each(index_sequence<I...> /*numbers*/, [[maybe_unused]] const F& f) {
  (f(first + I), ...);
}

/// Calls f(first), ..., f(end - 1). Over a few dimensions, this compiles sooner than a loop that has to be unrolled.
template <int first, int end, class F>
TILE_INLINE void static_for(const F& f) {
  call_each<first>(make_index_sequence<(end > first ? end - first : 0)>{}, f);
}

template <int I, class T>
struct Item {
  T value;
};
template <class Order, class... T>
struct Items;
template <int... I, class... T>
struct Items<index_sequence<I...>, T...> : Item<I, T>... {};
template <class... T>
using Tuple = Items<make_index_sequence<sizeof...(T)>, T...>;

template <int I, class T>
TILE_INLINE const T& get(const Item<I, T>& item) {
  return item.value;
}

// Argument-dependent lookup brings these into a user's max(tile, tile), so they must refuse tiles. Call them as
// detail::min and detail::max from other namespaces: a using-declaration would hide the language's, and CUDA's.
template <class T>
concept Builtin = !__is_class(T);

template <Builtin T>
TILE_INLINE constexpr T min(T a, T b) {
  return b < a ? b : a;
}
template <Builtin T>
TILE_INLINE constexpr T max(T a) {
  return a;
}
template <Builtin T, class... Rest>
TILE_INLINE constexpr T max(T a, T b, Rest... rest) {
  return max(a < b ? b : a, rest...);
}
template <Builtin T>
TILE_INLINE constexpr T clamp(T value, T low, T high) {
  return min(max(value, low), high);
}

/// For a limit or a length, where all values past the range of int mean the same, and so do all negative ones.
template <class Integer>
TILE_INLINE constexpr int saturate_to_int(Integer value) {
  if constexpr (sizeof(Integer) < sizeof(int) || is_same_v<Integer, int>)
    return value;
  else
    return static_cast<int>(clamp<Integer>(value, 0, 0x7FFFFFFF));
}

template <class... Integers>
constexpr int sum_of_first(int count, Integers... values) {
  int sum = 0;
  ((sum += count-- > 0 ? values : 0), ...);
  return sum;
}

constexpr int round_up(int value, int unit) { return (value + unit - 1) / unit * unit; }
constexpr int bit_ceil(int value) { return value <= 1 ? 1 : 2 * bit_ceil((value + 1) / 2); }

/// Keeps the compiler from moving the definition or the use of a value across this point.
TILE_INLINE void fence_operand([[maybe_unused]] unsigned& value) {
#if TILE_ON_GPU
  asm volatile("" : "+r"(value)::"memory");
#endif
}

/// The same value, from which the compiler can work out nothing beforehand. Otherwise it may move dozens of addresses
/// out of a loop, where they take the registers that the loop needs.
template <class T>
TILE_INLINE T opaque(T value) {
  static_assert(sizeof(T) == 4 || sizeof(T) == 8, "opaque() takes an integer of 32 or 64 bits, or a pointer");
#if TILE_ON_GPU
  if constexpr (sizeof(T) == 8) {
    asm volatile("" : "+l"(value));
  } else {
    asm volatile("" : "+r"(value));
  }
#endif
  return value;
}

TILE_INLINE int popcount(unsigned value) {
#if TILE_ON_GPU
  return __popc(value);
#else
  return __builtin_popcount(value);
#endif
}

TILE_INLINE int bit_width(unsigned value) {
#if TILE_ON_GPU
  return 32 - __clz(value);
#else
  return value == 0 ? 0 : 32 - __builtin_clz(value);
#endif
}

}  // namespace tile::detail

namespace tile {

template <class To, class From>
TILE_INLINE To bit_cast(const From& from) {
  static_assert(sizeof(To) == sizeof(From), "bit_cast() needs two types of one size");
  To to;
  memcpy(static_cast<void*>(&to), &from, sizeof(To));
  return to;
}

}  // namespace tile
