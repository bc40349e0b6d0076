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

template <bool has_place, class Number>
TILE_OUTLINE void print_line(u32 block, const char* label, int row, int col, Number value) {
  constexpr int kind = is_same_v<Number, double> ? 0 : is_same_v<Number, i64> ? 1 : 2;
  if constexpr (has_place) {
    printf(kind == 0   ? "block %u: %s[%d, %d] = %.9g\n"
           : kind == 1 ? "block %u: %s[%d, %d] = %lld\n"
                       : "block %u: %s[%d, %d] = %llu\n",
           block, label, row, col, value);
  } else {
    printf(kind == 0   ? "block %u: %s = %.9g\n"
           : kind == 1 ? "block %u: %s = %lld\n"
                       : "block %u: %s = %llu\n",
           block, label, value);
  }
}

}  // namespace detail

/// Prints a line for a scalar, or for each element of a tile, in no fixed order.
template <class Block, class Values>
TILE_INLINE auto device_print(Block /*block*/, const char* label, const Values& values) {
  using namespace detail;
  using T = Widened<ElementOf<Values>>;
  static_assert(is_number<T>, "device_print() takes a number or a tile of them");
  using Number = conditional_t<is_same_v<T, float> || is_same_v<T, double>, double,
                               conditional_t<type_code<T>() == abi::Type::u64, u64, i64>>;
  once_for_each<Block>(values, [&](auto value, int row, int col) {
    print_line<is_tile<Values>>(Block::Plan::block_index(), label, row, col, static_cast<Number>(widen(value)));
  });
}

/// Stops the kernel unless a condition, or every element of a tile of them, holds.
template <class Block, class Condition>
TILE_INLINE auto device_assert(Block /*block*/, const Condition& condition, const char* message,
                               const char* file = __builtin_FILE(), int line = __builtin_LINE()) {
  static_assert(detail::is_same_v<detail::ElementOf<Condition>, bool>,
                "device_assert() takes a bool or a tile of them");
  bool holds = true;
  detail::once_for_each<Block>(condition, [&](bool one, int /*row*/, int /*col*/) { holds &= one; });
  if (holds) return;
#if TILE_ON_GPU
  __assertfail(message, file, line, "run", 1);
#else
  throw std::logic_error(std::string(file) + ":" + std::to_string(line) + ": " + message);
#endif
}

}  // namespace tile
