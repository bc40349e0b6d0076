// Tiles as values, and the operation that all elementwise work is made of: map.
#pragma once

#include "tile/core/block.cuh"

namespace tile {
namespace detail {

template <class T, int rows, int cols>
struct Registers {
  T at[rows][cols];
};
struct NoRegisters {};

/// Whether the same threads hold each element of a tile of this size in both layouts. All hold a side of 1.
constexpr bool agree(ThreadLayout first, ThreadLayout second, int rows, int cols) {
  return cols > 1 ? first == second : rows == 1 || first.across == second.across;
}

}  // namespace detail

/// Rows x Cols values, spread over the threads of a block. In the loader's copy of a kernel it is an empty type.
template <class BlockType, class T, int Rows, int Cols>
struct Tile {
  static_assert(Rows > 0 && Cols > 0, "the sides of a tile are positive");
  using Block = BlockType;
  using Element = T;
  static constexpr int rows = Rows;
  static constexpr int cols = Cols;
  /// Slices that start at multiples of these leave each element in its thread.
  static constexpr int row_unit = Block::RowAxis::span;
  static constexpr int col_unit = Block::ColAxis::span;

  // What follows belongs to the lowerings: where an element lives is not part of the language.
  using RowSide = detail::Side<typename Block::RowAxis, Rows>;
  using ColSide = detail::Side<typename Block::ColAxis, Cols>;
  detail::conditional_t<Block::computes, detail::Registers<T, RowSide::count, ColSide::count>, detail::NoRegisters>
      registers;

  template <class Other>
  TILE_INLINE operator Tile<Other, T, Rows, Cols>() const
      requires(!detail::is_same_v<Other, Block> && detail::agree(Block::layout, Other::layout, Rows, Cols)) {
    return {registers};
  }
};

namespace detail {

template <class T>
inline constexpr bool is_tile = false;
template <class Block, class T, int rows, int cols>
inline constexpr bool is_tile<Tile<Block, T, rows, cols>> = true;

template <class... T>
concept AnyTile = (is_tile<T> || ...);

/// Calls f(i, j) for each of this thread's registers of the tile, or for every `step`-th one of a row.
template <class ATile, int step = 1, class F>
TILE_INLINE void each_register(F f) {
  TILE_UNROLL
  for (int i = 0; i < ATile::RowSide::count; ++i) {
    TILE_UNROLL
    for (int j = 0; j < ATile::ColSide::count; j += step) f(i, j);
  }
}

/// An operand of an elementwise operation: a tile, or a scalar that stands for a tile of 1 x 1.
template <class T>
struct Broadcast {
  static_assert(
      !requires { typename T::Block; },
      "this tile is in shared memory; load(tile) brings it into registers for arithmetic");
  using Element = T;
  static constexpr int rows = 1;
  static constexpr int cols = 1;
  TILE_INLINE static T at(const T& scalar, int /*i*/, int /*j*/) { return scalar; }
};

template <class Block, class T, int Rows, int Cols>
struct Broadcast<Tile<Block, T, Rows, Cols>> {
  using Element = T;
  static constexpr int rows = Rows;
  static constexpr int cols = Cols;
  TILE_INLINE static T at(const Tile<Block, T, Rows, Cols>& tile, int i, int j) {
    return tile.registers.at[Rows == 1 ? 0 : i][Cols == 1 ? 0 : j];
  }
};

/// A lambda that reads registers through this compiles for the loader too, which has none and never calls it.
template <class T>
TILE_INLINE auto element_at(const T& operand, int i, int j) {
  return Broadcast<T>::at(operand, i, j);
}

template <class T>
using ElementOf = typename Broadcast<T>::Element;

/// A result has the layout of the first tile with several columns; else with several rows; else of the first.
template <class T>
inline constexpr int precedence = 0;
template <class Block, class T, int rows, int cols>
inline constexpr int precedence<Tile<Block, T, rows, cols>> = cols > 1   ? 3
                                                              : rows > 1 ? 2
                                                                         : 1;

template <class First, class... Rest>
constexpr auto find_block() {
  if constexpr (((precedence<First> >= precedence<Rest>)&&...)) {
    return typename First::Block{};
  } else {
    return find_block<Rest...>();
  }
}

template <class Block, class T>
inline constexpr bool fits_layout = true;
template <class Block, class Own, class T, int rows, int cols>
inline constexpr bool fits_layout<Block, Tile<Own, T, rows, cols>> = agree(Block::layout, Own::layout, rows, cols);

template <class Block, class... Operands>
constexpr bool check_layouts() {
  static_assert((fits_layout<Block, Operands> && ...),
                "these tiles have different layouts: make one with like(the other) in place of the block, or use "
                "convert_layout()");
  return true;
}

/// A tile of T with the shape that these operands broadcast to.
template <class T, class... Operands>
struct Broadcasted {
  static constexpr int rows = max(Broadcast<Operands>::rows...);
  static constexpr int cols = max(Broadcast<Operands>::cols...);
  static_assert(((Broadcast<Operands>::rows == 1 || Broadcast<Operands>::rows == rows) && ...) &&
                    ((Broadcast<Operands>::cols == 1 || Broadcast<Operands>::cols == cols) && ...),
                "these tiles do not fit together: each side must match, or be 1");
  using Type = Tile<decltype(find_block<Operands...>()), T, rows, cols>;
  static_assert(check_layouts<typename Type::Block, Operands...>());
};

/// The tile whose register (i, j) is f(i, j).
template <class Result, class F>
TILE_INLINE Result generate([[maybe_unused]] F f) {
  Result result{};
  if constexpr (Result::Block::computes)
    each_register<Result>([&](int i, int j) { result.registers.at[i][j] = f(i, j); });
  return result;
}

constexpr int side_or(int given, int otherwise) { return given > 0 ? given : otherwise; }

/// Rows x Cols, where a side of 0 means that of the kernel's own tile.
template <class Block, class T, int Rows, int Cols>
using TileIn = Tile<typename Block::OfTiles, T, side_or(Rows, Block::shape.rows), side_or(Cols, Block::shape.cols)>;

}  // namespace detail

/// Applies f(values...) or f(values..., row, col) to each element. Scalars and sides of 1 are broadcast, and the
/// coordinates count from the tile's corner. f has no side effects: it may run more than once for an element.
template <class F, class... Operands>
TILE_INLINE auto map(F f, const Operands&... operands) requires detail::AnyTile<Operands...> {
  using detail::Broadcast;
  using detail::declval;
  using detail::ElementOf;
  if constexpr (requires { f(declval<ElementOf<Operands>>()...); }) {
    using Result = typename detail::Broadcasted<detail::remove_cvref_t<decltype(f(declval<ElementOf<Operands>>()...))>,
                                                Operands...>::Type;
    return detail::generate<Result>([&](auto i, auto j) { return f(Broadcast<Operands>::at(operands, i, j)...); });
  } else {
    static_assert(
        requires { f(declval<ElementOf<Operands>>()..., 0, 0); },
        "map's function takes one value for each operand, and may then take (int row, int col)");
    using Value = detail::remove_cvref_t<decltype(f(declval<ElementOf<Operands>>()..., 0, 0))>;
    using Result = typename detail::Broadcasted<Value, Operands...>::Type;
    return detail::generate<Result>([&](auto i, auto j) {
      return f(Broadcast<Operands>::at(operands, i, j)..., Result::RowSide::coordinate(i),
               Result::ColSide::coordinate(j));
    });
  }
}

/// The block as if its kernel's tile had this one's shape and layout.
template <class Block, class T, int Rows, int Cols>
TILE_INLINE auto like(const Tile<Block, T, Rows, Cols>& /*tile*/) {
  return detail::Resized<Block, Rows, Cols>{};
}

/// A tile filled with one value. Sides left out are those of the kernel's tile.
template <int Rows = 0, int Cols = 0, class Block, class T>
TILE_INLINE auto full(Block /*block*/, T value) {
  return detail::generate<detail::TileIn<Block, T, Rows, Cols>>([&](int, int) { return value; });
}

template <class T = float, int Rows = 0, int Cols = 0, class Block>
TILE_INLINE auto zeros(Block /*block*/) {
  return detail::TileIn<Block, T, Rows, Cols>{};
}

/// The column 0, 1, ..., Rows - 1.
template <int Rows = 0, class Block>
TILE_INLINE auto row_indices(Block block) {
  return map([](int, int row, int) { return row; }, full<Rows, 1>(block, 0));
}

/// The row 0, 1, ..., Cols - 1.
template <int Cols = 0, class Block>
TILE_INLINE auto col_indices(Block block) {
  return map([](int, int, int col) { return col; }, full<1, Cols>(block, 0));
}

/// The tile of `first + col - row`. Unlike a difference of indices, it lets the compiler see which of a thread's
/// elements are equal, and do the work that depends on them once.
template <int Rows = 0, int Cols = 0, class Block>
TILE_INLINE auto diagonal_indices(Block /*block*/, int first = 0) {
  using Result = detail::TileIn<Block, int, Rows, Cols>;
  const int mine = Block::computes ? detail::opaque(first + Result::ColSide::first() - Result::RowSide::first()) : 0;
  return detail::generate<Result>(
      [&](int i, int j) { return mine + (Result::ColSide::Axis::offset(j) - Result::RowSide::Axis::offset(i)); });
}

template <class To, class Block, class From, int Rows, int Cols>
TILE_INLINE Tile<Block, To, Rows, Cols> cast(const Tile<Block, From, Rows, Cols>& tile) {
  using Result = Tile<Block, To, Rows, Cols>;
  if constexpr (Block::computes && detail::is_half<To> && !detail::is_same_v<To, From> &&
                Result::ColSide::count % 2 == 0) {
    Result result;
    detail::each_register<Result, 2>([&](int i, int j) {
      const u32 pair = detail::pack<To>(tile.registers.at[i][j], tile.registers.at[i][j + 1]);
      result.registers.at[i][j].bits = static_cast<u16>(pair);
      result.registers.at[i][j + 1].bits = static_cast<u16>(pair >> 16);
    });
    return result;
  } else {
    return map([](From value) { return detail::convert_to<To>(value); }, tile);
  }
}

template <class To, class From>
TILE_INLINE To cast(From value) requires detail::is_number<From> {
  return detail::convert_to<To>(value);
}

/// Each element's bits as another type of the same size.
template <class To, class Block, class From, int Rows, int Cols>
TILE_INLINE auto bit_cast(const Tile<Block, From, Rows, Cols>& tile) {
  return map([](From value) { return bit_cast<To>(value); }, tile);
}

/// The one value of a 1 x 1 tile, as a uniform scalar that may steer control flow and addresses.
template <class Block, class T, int Rows, int Cols>
TILE_INLINE auto scalar(const Tile<Block, T, Rows, Cols>& tile) {
  static_assert(Rows == 1 && Cols == 1, "scalar() takes a tile of 1 x 1; reduce it first");
  static_assert(Block::streaming, "a kernel with products cannot branch on computed values: its loader runs ahead");
  if constexpr (Block::computes) {
    return tile.registers.at[0][0];
  } else {
    return T{};
  }
}

}  // namespace tile
