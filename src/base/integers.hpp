#pragma once

#include <bit>
#include <concepts>
#include <cstdint>

namespace tilemint {

constexpr std::int64_t ceil_div(std::int64_t value, std::int64_t unit) { return (value + unit - 1) / unit; }
constexpr std::int64_t round_up(std::int64_t value, std::int64_t unit) { return ceil_div(value, unit) * unit; }

template <std::signed_integral T>
constexpr T next_power_of_two(T value) {
  return static_cast<T>(std::bit_ceil(static_cast<std::uint64_t>(value)));
}

inline bool is_aligned(const void* pointer, std::uintptr_t bytes) {
  return reinterpret_cast<std::uintptr_t>(pointer) % bytes == 0;
}

}  // namespace tilemint
