// Printing and assertions inside a kernel.
#pragma once

#include "tile/math.cuh"

namespace tile {
namespace detail {

/// Calls f(value, row, col) in one thread for each element of a tile, or for a scalar.
template <class Block, class Values, class F>
TILE_INLINE void once_for_each([[maybe_unused]] const Values& values, [[maybe_unused]] F f) {
  if constexpr (!is_tile<Values>) {
    once_for_each<Block>(full<1, 1>(Block{}, values), f);
  } else if constexpr (Block::computes) {
    each_register<Values>([&](int i, int j) {
      if (Values::RowSide::owns(i) && Values::ColSide::owns(j))
        f(values.registers.at[i][j], Values::RowSide::coordinate(i), Values::ColSide::coordinate(j));
    });
  }
}

/// Floats have as many digits as tell their values apart.
template <class T>
TILE_OUTLINE void print_line(u32 block, const char* label, int row, int col, T value) {
  constexpr bool is_float = is_same_v<T, f32> || is_same_v<T, f64>;
  using Number = conditional_t<is_float, f64, conditional_t<type_code<T>() == abi::Type::u64, u64, i64>>;
#define TILE_FORMAT(start)                    \
  (is_same_v<T, f32>        ? start "%.9g\n"  \
   : is_float               ? start "%.17g\n" \
   : is_same_v<Number, i64> ? start "%lld\n"  \
                            : start "%llu\n")
  if (row < 0) {
    printf(TILE_FORMAT("block %u: %s = "), block, label, static_cast<Number>(value));
  } else {
    printf(TILE_FORMAT("block %u: %s[%d, %d] = "), block, label, row, col, static_cast<Number>(value));
  }
#undef TILE_FORMAT
}

}  // namespace detail

/// Prints a line for a scalar, or for each element of a tile, in no fixed order.
template <class Block, class Values>
TILE_INLINE auto device_print(Block /*block*/, const char* label, const Values& values) {
  using namespace detail;
  using T = Widened<ElementOf<Values>>;
  static_assert(is_number<T>, "device_print() takes a number or a tile of them");
  once_for_each<Block>(values, [&](auto value, int row, int col) {
    print_line(Block::Plan::block_index(), label, is_tile<Values> ? row : -1, col, widen(value));
  });
}

/// Stops the kernel unless a condition, or every element of a tile of them, holds.
template <class Block, class Condition>
TILE_INLINE auto device_assert(Block /*block*/, const Condition& condition, const char* message,
                               const char* file = __builtin_FILE(), int line = __builtin_LINE()) {
  static_assert(detail::is_same_v<detail::ElementOf<Condition>, bool>,
                "device_assert() takes a bool or a tile of them");
#if TILE_ON_GPU
  bool holds = true;
  detail::once_for_each<Block>(condition, [&](bool one, int /*row*/, int /*col*/) { holds &= one; });
  if (!holds) __assertfail(message, file, line, "run", 1);
#else
  detail::once_for_each<Block>(condition, [&](bool holds, int row, int col) {
    if (holds) return;
    const std::string place = ", at [" + std::to_string(row) + ", " + std::to_string(col) + "] of the tile";
    throw std::logic_error(file + (":" + std::to_string(line)) + ": " + message +
                           (detail::is_tile<Condition> ? place : ""));
  });
#endif
}

}  // namespace tile
