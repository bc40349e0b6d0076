// Radix keys, in the order of sorts and searches: zeros are equal, and NaN is the greatest.
#pragma once

#include "threads/collectives.cuh"

namespace tilemint::kernels {

template <class T>
using KeyOf = conditional_t<sizeof(T) == 8, u64, u32>;

/// The bits of T, all ones.
template <class T>
inline constexpr KeyOf<T> max_key = ~KeyOf<T>{0} >> 8 * (sizeof(KeyOf<T>) - sizeof(T));

/// An unsigned integer of as many bits, which compares as the value does.
template <class T>
TILE_INLINE KeyOf<T> key_of(T value) {
  using Key = KeyOf<T>;
  constexpr Key sign = max_key<T> / 2 + 1;
  const Key bits = bit_cast<conditional_t<sizeof(T) == 2, u16, Key>>(value);
  if constexpr (detail::is_integer<T>) {
    return T(-1) < T(0) ? bits ^ sign : bits;
  } else {
    constexpr int fraction = sizeof(T) == 8 ? 52 : sizeof(T) == 4 ? 23 : detail::is_same_v<T, f16> ? 10 : 7;
    const Key magnitude = bits & (sign - 1);
    const bool is_nan = magnitude > (sign - 1) >> fraction << fraction;
    return is_nan ? max_key<T> : bits < sign ? sign + magnitude : sign - magnitude;
  }
}

/// The inverse of key_of().
TILE_INLINE f32 float_of(u32 key) {
  return bit_cast<f32>(key >> 31 != 0 ? key - 0x80000000 : (0x80000000 - key) | 0x80000000);
}

/// The least f32 whose key is not less than this one, which must not lie beyond that of infinity.
TILE_INLINE f32 least_reaching(u32 key) { return key <= key_of(-infinity) ? -infinity : float_of(key); }

}  // namespace tilemint::kernels
