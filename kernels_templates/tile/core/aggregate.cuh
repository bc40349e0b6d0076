// The types of a struct's members, which C++ has no way to ask for.
#pragma once

#include "tile/core/meta.cuh"

namespace tile::detail {

template <class... T>
struct Types {
  static constexpr int count = sizeof...(T);
};

inline constexpr int max_members = 16;

template <int>
struct AnyMember {
  template <class T>
  operator T() const;
};

/// The most initialisers that T takes. Fewer may not do, since a Ring has no default.
template <class T, int... I>
constexpr int member_count(index_sequence<I...> /*numbers*/) {
  if constexpr (sizeof...(I) == 0 || requires { T{AnyMember<I>{}...}; }) {
    return sizeof...(I);
  } else {
    return member_count<T>(make_index_sequence<sizeof...(I) - 1>{});
  }
}

template <class... T>
Types<T...> types_of(const T&... /*values*/) {
  return {};
}

template <class T>
auto members_of([[maybe_unused]] T& whole) {
  constexpr int count = member_count<T>(make_index_sequence<max_members + 1>{});
  static_assert(count <= max_members, "a struct of parameters has at most 16 members, which may be structs");
  if constexpr (count == 0 || count > max_members) return Types<>{};
#define TILE_MEMBERS(number, ...)    \
  if constexpr (count == (number)) { \
    auto& [__VA_ARGS__] = whole;     \
    return types_of(__VA_ARGS__);    \
  }
  TILE_MEMBERS(1, a)
  TILE_MEMBERS(2, a, b)
  TILE_MEMBERS(3, a, b, c)
  TILE_MEMBERS(4, a, b, c, d)
  TILE_MEMBERS(5, a, b, c, d, e)
  TILE_MEMBERS(6, a, b, c, d, e, f)
  TILE_MEMBERS(7, a, b, c, d, e, f, g)
  TILE_MEMBERS(8, a, b, c, d, e, f, g, h)
  TILE_MEMBERS(9, a, b, c, d, e, f, g, h, i)
  TILE_MEMBERS(10, a, b, c, d, e, f, g, h, i, j)
  TILE_MEMBERS(11, a, b, c, d, e, f, g, h, i, j, k)
  TILE_MEMBERS(12, a, b, c, d, e, f, g, h, i, j, k, l)
  TILE_MEMBERS(13, a, b, c, d, e, f, g, h, i, j, k, l, m)
  TILE_MEMBERS(14, a, b, c, d, e, f, g, h, i, j, k, l, m, n)
  TILE_MEMBERS(15, a, b, c, d, e, f, g, h, i, j, k, l, m, n, o)
  TILE_MEMBERS(16, a, b, c, d, e, f, g, h, i, j, k, l, m, n, o, p)
#undef TILE_MEMBERS
}

template <class T>
using MembersOf = decltype(members_of(declval<T&>()));

}  // namespace tile::detail
