// Slices, joins and transposes register tiles. Where each element stays in its thread, that costs nothing.
#pragma once

#include "tile/exchange.cuh"

namespace tile {

/// What deinterleave() gives.
template <class ATile>
struct EvenAndOdd {
  ATile even;
  ATile odd;
};

namespace detail {

/// Whether a thread that holds coordinate c of a side of `count` also holds first + c of one of `extent`.
template <class Axis>
constexpr bool stays_in_thread(int first, int count, int extent) {
  return first % Axis::span == 0 && (count > 1 || extent == 1);
}

template <class ATile, int top, int left, int rows, int cols>
struct Region {
  static_assert(top >= 0 && left >= 0 && rows > 0 && cols > 0 && top + rows <= ATile::rows &&
                    left + cols <= ATile::cols,
                "this range is not all in the tile");
  using Part = Tile<typename ATile::Block, typename ATile::Element, rows, cols>;
  using Rows = typename ATile::RowSide::Axis;
  using Cols = typename ATile::ColSide::Axis;
  static constexpr bool is_local =
      stays_in_thread<Rows>(top, rows, ATile::rows) && stays_in_thread<Cols>(left, cols, ATile::cols);
  static constexpr int above = top / Rows::span * Rows::per_repeat;
  static constexpr int before = left / Cols::span * Cols::per_repeat;

  TILE_INLINE static Part get(const ATile& tile) {
    if constexpr (is_local) {
      return generate<Part>([&](auto i, auto j) { return element_at(tile, above + i, before + j); });
    } else {
      return exchanged<Part>(tile, [](int row, int col) { return Origin{top + row, left + col}; });
    }
  }

  TILE_INLINE static void set([[maybe_unused]] ATile& tile, [[maybe_unused]] const Part& part) {
    if constexpr (!is_local) {
      exchange(tile, part, [](int row, int col) {
        return Origin{row - top, col - left, row >= top && row < top + rows && col >= left && col < left + cols};
      });
    } else if constexpr (ATile::Block::computes) {
      each_register<Part>([&](int i, int j) {
        if ((top + rows == ATile::rows || Part::RowSide::exists(i)) &&
            (left + cols == ATile::cols || Part::ColSide::exists(j)))
          tile.registers.at[above + i][before + j] = part.registers.at[i][j];
      });
    }
  }
};

template <class Block, int run>
using WithRun = typename Block::template WithLayout<ThreadLayout{Block::layout.across, Block::layout.groups, run}>;

}  // namespace detail

/// The tile in the layout that `block` gives its tiles.
template <class Block, class Own, class T, int Rows, int Cols>
TILE_INLINE auto convert_layout(Block /*block*/, const Tile<Own, T, Rows, Cols>& tile) {
  using Result = detail::TileIn<Block, T, Rows, Cols>;
  if constexpr (detail::agree(Block::layout, Own::layout, Rows, Cols)) {
    return Result{tile.registers};
  } else {
    return detail::exchanged<Result>(tile, [](int row, int col) { return detail::Origin{row, col}; });
  }
}

template <class Block, class T, int Rows, int Cols>
TILE_INLINE auto transposed(const Tile<Block, T, Rows, Cols>& tile) {
  return detail::exchanged<Tile<Block, T, Cols, Rows>>(tile, [](int row, int col) { return detail::Origin{col, row}; });
}

/// The columns First, ..., First + Count - 1 of a tile.
template <int First, int Count, class Block, class T, int Rows, int Cols>
TILE_INLINE auto columns(const Tile<Block, T, Rows, Cols>& tile) {
  return detail::Region<Tile<Block, T, Rows, Cols>, 0, First, Rows, Count>::get(tile);
}

template <int First, int Count, class Block, class T, int Rows, int Cols>
TILE_INLINE auto slice_rows(const Tile<Block, T, Rows, Cols>& tile) {
  return detail::Region<Tile<Block, T, Rows, Cols>, First, 0, Count, Cols>::get(tile);
}

/// Replaces the columns of a tile from First on.
template <int First, class Block, class T, int Rows, int Cols, class Part>
TILE_INLINE auto set_columns(Tile<Block, T, Rows, Cols>& tile, const Part& part) {
  static_assert(Part::rows == Rows, "the part must have as many rows as the tile");
  detail::Region<Tile<Block, T, Rows, Cols>, 0, First, Rows, Part::cols>::set(tile,
                                                                              convert_layout(Block{}, cast<T>(part)));
}

template <int First, class Block, class T, int Rows, int Cols, class Part>
TILE_INLINE auto set_rows(Tile<Block, T, Rows, Cols>& tile, const Part& part) {
  static_assert(Part::cols == Cols, "the part must have as many columns as the tile");
  detail::Region<Tile<Block, T, Rows, Cols>, First, 0, Part::rows, Cols>::set(tile,
                                                                              convert_layout(Block{}, cast<T>(part)));
}

/// Two tiles side by side, with the type and the layout of the first.
template <class Block, class T, int Rows, int Cols, class Right>
TILE_INLINE auto cat_columns(const Tile<Block, T, Rows, Cols>& left, const Right& right) {
  Tile<Block, T, Rows, Cols + Right::cols> both{};
  set_columns<0>(both, left);
  set_columns<Cols>(both, right);
  return both;
}

template <class Block, class T, int Rows, int Cols, class Bottom>
TILE_INLINE auto cat_rows(const Tile<Block, T, Rows, Cols>& top, const Bottom& bottom) {
  Tile<Block, T, Rows + Bottom::rows, Cols> both{};
  set_rows<0>(both, top);
  set_rows<Rows>(both, bottom);
  return both;
}

/// The even and the odd columns. Each thread keeps its elements, so the halves have a layout of their own.
template <class Block, class T, int Rows, int Cols>
TILE_INLINE auto deinterleave(const Tile<Block, T, Rows, Cols>& tile) {
  static_assert(Cols % 2 == 0, "deinterleave() takes a tile with an even number of columns");
  constexpr bool is_local = Block::layout.run > 1 && Cols > 2;
  using Half = Tile<detail::WithRun<Block, Block::layout.run / (is_local ? 2 : 1)>, T, Rows, Cols / 2>;
  const auto half = [&](int odd) {
    if constexpr (is_local) {
      return detail::generate<Half>([&](auto i, auto j) { return detail::element_at(tile, i, 2 * j + odd); });
    } else {
      return detail::exchanged<Half>(tile, [&](int row, int col) { return detail::Origin{row, 2 * col + odd}; });
    }
  };
  return EvenAndOdd<Half>{half(0), half(1)};
}

/// The tile whose even and odd columns these are. It undoes deinterleave(), and its change of layout.
template <class Block, class T, int Rows, int Cols, class Odd>
TILE_INLINE auto interleave(const Tile<Block, T, Rows, Cols>& even, const Odd& odd) {
  static_assert(detail::is_same_v<typename Odd::Element, T> && Odd::rows == Rows && Odd::cols == Cols,
                "interleave() takes two tiles of one type and shape");
  static_assert(detail::check_layouts<Block, Odd>());
  if constexpr (Cols == 1) {
    return map([](T a, T b, int col) { return col == 0 ? a : b; }, even, odd, col_indices<2>(Block{}));
  } else {
    return detail::generate<Tile<detail::WithRun<Block, 2 * Block::layout.run>, T, Rows, 2 * Cols>>(
        [&](auto i, auto j) {
          return j % 2 == 0 ? detail::element_at(even, i, j / 2) : detail::element_at(odd, i, j / 2);
        });
  }
}

}  // namespace tile
