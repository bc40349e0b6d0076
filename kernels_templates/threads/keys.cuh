// Radix keys, in the order of sorts and searches: zeros are equal, and NaN is the greatest.
#pragma once

#include "threads/collectives.cuh"

namespace tilemint::kernels {

template <class T>
using KeyOf = conditional_t<sizeof(T) == 8, u64, u32>;

/// The bits of T, all ones.
template <class T>
inline constexpr KeyOf<T> max_key = ~KeyOf<T>{0} >> 8 * (sizeof(KeyOf<T>) - sizeof(T));

/// An unsigned integer of the size of T.
template <class T>
using BitsOf = conditional_t<sizeof(T) == 1, u8, conditional_t<sizeof(T) == 2, u16, KeyOf<T>>>;

template <class T>
inline constexpr bool is_integer_or_bool = detail::is_integer<T> || detail::is_same_v<T, bool>;

/// An unsigned integer of as many bits, which compares as the value does.
template <class T>
TILE_INLINE KeyOf<T> key_of(T value) {
  using Key = KeyOf<T>;
  constexpr Key sign = max_key<T> / 2 + 1;
  const Key bits = bit_cast<BitsOf<T>>(value);
  if constexpr (is_integer_or_bool<T>) {
    return T(-1) < T(0) ? bits ^ sign : bits;
  } else {
    constexpr int fraction = sizeof(T) == 8 ? 52 : sizeof(T) == 4 ? 23 : detail::is_same_v<T, f16> ? 10 : 7;
    const Key magnitude = bits & (sign - 1);
    const bool is_nan = magnitude > (sign - 1) >> fraction << fraction;
    return is_nan ? max_key<T> : bits < sign ? sign + magnitude : sign - magnitude;
  }
}

/// Whether several values have this key: it is that of the zeros, or of the NaNs.
template <class T>
TILE_INLINE bool is_shared_key(KeyOf<T> key) {
  return !is_integer_or_bool<T> && (key == max_key<T> / 2 + 1 || key == max_key<T>);
}

/// The inverse of key_of().
template <class T>
TILE_INLINE T value_of(KeyOf<T> key) {
  constexpr KeyOf<T> sign = max_key<T> / 2 + 1;
  if constexpr (is_integer_or_bool<T>) {
    return bit_cast<T>(static_cast<BitsOf<T>>(T(-1) < T(0) ? key ^ sign : key));
  } else {
    return bit_cast<T>(static_cast<BitsOf<T>>(key >= sign ? key - sign : (sign - key) | sign));
  }
}

/// The least f32 whose key is not less than this one, which must not lie beyond that of infinity.
TILE_INLINE f32 least_reaching(u32 key) { return key <= key_of(-infinity) ? -infinity : value_of<f32>(key); }

}  // namespace tilemint::kernels
