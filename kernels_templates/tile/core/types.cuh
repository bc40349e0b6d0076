// Element types.
#pragma once

#include "tile/core/description.cuh"
#include "tile/core/meta.cuh"
#include "tile/core/small_floats.cuh"

namespace tile {

using f64 = double;
using f32 = float;
using i8 = signed char;
using u8 = unsigned char;
using i16 = short;
using u16 = unsigned short;
using i32 = int;
using u32 = unsigned;
using i64 = long long;
using u64 = unsigned long long;

/// An extent of a tensor, or a coordinate in one.
using Index = i64;

/// How often the rows of a streaming kernel's tiles are dense, and start and end at multiples of 16 bytes.
enum class Alignment { usual, always, seldom };

template <class A, class B>
TILE_INLINE constexpr auto ceil_div(A value, B unit) {
  return (value + unit - 1) / unit;
}

}  // namespace tile

#if TILE_ON_GPU
#include "tile/ptx/convert.cuh"
#else
#include "tile/host/convert.hpp"
#endif

namespace tile {

/// The 16-bit floats are storage types: they widen to float for arithmetic, and narrow only when asked.
struct bf16 {
  u16 bits;

  bf16() = default;
  TILE_INLINE explicit bf16(float value) : bits(static_cast<u16>(convert::to_bf16_pair(value, 0.0F))) {}
  TILE_INLINE operator float() const { return bit_cast<float>(u32{bits} << 16); }
};

struct f16 {
  u16 bits;

  f16() = default;
  TILE_INLINE explicit f16(float value) : bits(static_cast<u16>(convert::to_f16_pair(value, 0.0F))) {}
  TILE_INLINE operator float() const { return convert::from_f16(bits); }
};

/// An f32 in memory, of which products use the nearest value with 10 bits of fraction. The host passes f32 tensors.
struct TILE_MAY_ALIAS tf32 {
  u32 bits;

  tf32() = default;
  TILE_INLINE explicit tf32(float value) : bits(convert::to_tf32(value)) {}
  TILE_INLINE operator float() const { return bit_cast<float>(convert::to_tf32(bit_cast<float>(bits))); }
};

/// So are the 8-bit floats. They narrow to the nearest finite value.
template <int fraction_bits>
struct Fp8 {
  u8 bits;

  Fp8() = default;
  TILE_INLINE explicit Fp8(float value) : bits(convert::to_fp8<fraction_bits>(value)) {}
  TILE_INLINE operator float() const {
    const auto half = static_cast<u16>(convert::fp8_as_f16<fraction_bits>(u32{bits} << 8));
    return convert::from_f16(half) * (fraction_bits == 3 ? 256.0F : 1.0F);
  }
};
using e4m3 = Fp8<3>;
using e5m2 = Fp8<2>;

/// A scale: a power of two from 2^-127 to 2^127, or NaN. It narrows upwards.
struct e8m0 {
  u8 bits;

  e8m0() = default;
  TILE_INLINE explicit e8m0(float value) : bits(convert::to_e8m0(value)) {}
  TILE_INLINE operator float() const { return convert::from_e8m0(bits); }
};

/// The 4-bit types exist only in registers; in memory a u8 holds two. They narrow with saturation.
template <bool is_signed>
struct Int4 {
  u8 bits;

  Int4() = default;
  TILE_INLINE explicit Int4(int value) : bits(detail::clamp(value, is_signed ? -8 : 0, is_signed ? 7 : 15) & 15) {}
  TILE_INLINE operator int() const { return is_signed ? (bits ^ 8) - 8 : bits; }
};
using i4 = Int4<true>;
using u4 = Int4<false>;

struct e2m1 {
  u8 bits;

  e2m1() = default;
  TILE_INLINE explicit e2m1(float value) : bits(convert::to_e2m1(value)) {}
  TILE_INLINE operator float() const { return convert::from_e2m1(bits); }
};

/// The type in which products of T are summed.
template <class T>
using SumOf =
    detail::conditional_t<detail::is_same_v<T, i8>, i32, detail::conditional_t<detail::is_same_v<T, f64>, f64, f32>>;

inline constexpr float infinity = __builtin_bit_cast(float, 0x7F800000U);

namespace detail {

template <class T>
inline constexpr bool is_half = is_same_v<T, bf16> || is_same_v<T, f16>;

template <class T>
inline constexpr bool is_fp8 = is_same_v<T, e4m3> || is_same_v<T, e5m2>;

template <class T>
inline constexpr bool is_int4 = is_same_v<T, i4> || is_same_v<T, u4>;

template <class T>
inline constexpr bool is_nibble = is_int4<T> || is_same_v<T, e2m1>;

/// The type in which arithmetic on T is done.
template <class T>
using Widened = conditional_t<is_half<T> || is_fp8<T> || is_same_v<T, e8m0> || is_same_v<T, tf32> || is_same_v<T, e2m1>,
                              float, conditional_t<is_int4<T>, int, T>>;

template <class To, class From>
TILE_INLINE To convert_to(From value) {
  if constexpr (is_same_v<To, From>) {
    return value;
  } else if constexpr (is_int4<To>) {
    const auto number = static_cast<float>(static_cast<Widened<From>>(value));
    return To(number > 15        ? 15
              : number < -8      ? -8
              : number == number ? static_cast<int>(static_cast<Widened<From>>(value))
                                 : 0);  // NOLINT(misc-redundant-expression)
  } else {
    return static_cast<To>(static_cast<Widened<To>>(static_cast<Widened<From>>(value)));
  }
}

/// Two neighbouring values as one word of two 16-bit elements. For floats, one instruction converts both.
template <class Half, class From>
TILE_INLINE u32 pack(From low, From high) {
  if constexpr (!is_half<Half>) {
    return u32{static_cast<u16>(convert_to<Half>(low))} | u32{static_cast<u16>(convert_to<Half>(high))} << 16;
  } else if constexpr (is_same_v<Half, From>) {
    return u32{low.bits} | u32{high.bits} << 16;
  } else if constexpr (is_same_v<Half, bf16>) {
    return convert::to_bf16_pair(convert_to<float>(low), convert_to<float>(high));
  } else {
    return convert::to_f16_pair(convert_to<float>(low), convert_to<float>(high));
  }
}

template <class T>
constexpr abi::Type type_code() {
  using abi::Type;
  if (is_same_v<T, f64>) return Type::f64;
  if (is_same_v<T, f32>) return Type::f32;
  if (is_same_v<T, tf32>) return Type::tf32;
  if (is_same_v<T, f16>) return Type::f16;
  if (is_same_v<T, bf16>) return Type::bf16;
  if (is_same_v<T, e4m3>) return Type::e4m3;
  if (is_same_v<T, e5m2>) return Type::e5m2;
  if (is_same_v<T, e8m0>) return Type::e8m0;
  if (is_same_v<T, i8> || is_same_v<T, char>) return Type::i8;
  if (is_same_v<T, u8>) return Type::u8;
  if (is_same_v<T, i16>) return Type::i16;
  if (is_same_v<T, u16>) return Type::u16;
  if (is_same_v<T, i32>) return Type::i32;
  if (is_same_v<T, u32>) return Type::u32;
  if (is_same_v<T, i64> || is_same_v<T, long>) return Type::i64;
  if (is_same_v<T, u64> || is_same_v<T, unsigned long>) return Type::u64;
  return is_same_v<T, bool> ? Type::boolean : Type::other;
}

template <class T>
inline constexpr bool is_element = type_code<T>() != abi::Type::other;

template <class T>
inline constexpr bool is_number = is_element<T> || is_nibble<T>;

template <class T>
inline constexpr bool is_integer = type_code<T>() >= abi::Type::i8&& type_code<T>() <= abi::Type::u64;

}  // namespace detail
}  // namespace tile
