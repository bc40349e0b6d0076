// Moves register tiles straight to and from Tensors. Nothing outside a tensor is ever read or written.
#pragma once

#include "tile/runs.cuh"

namespace tile {
namespace detail {

/// A thread's first column. Gathered rows are mostly used outside a main loop, whose registers their addresses must not
/// take.
template <class ATile, class RowOf>
TILE_INLINE int first_col() {
  constexpr bool is_gathered = requires { RowOf::is_gathered; };
  using Axis = typename ATile::ColSide::Axis;
  if constexpr (!is_gathered || ATile::Block::streaming || ATile::cols == 1) return ATile::ColSide::first();
  return static_cast<int>(static_cast<u32>(opaque(Axis::first())) %
                          bit_ceil(Axis::warps > 1 ? Axis::span : Axis::lanes * Axis::inner));
}

/// Loads the tile whose i-th row in this thread is `row_of(i)`. The window's row stride tells only their alignment.
template <class Result, class T, class RowOf>
TILE_INLINE Result load_rows(const Window<T>& whole, remove_cvref_t<T> fill, RowOf row_of) {
  Result result{};
  if constexpr (states_alignment<Result>) {
    result = load_runs<Result>(whole, fill, row_of);
  } else if constexpr (Result::Block::computes) {
    using Cols = typename Result::ColSide;
    const Window<T> window = cut_to<Result::cols>(whole);
    using Run = Vector<remove_cvref_t<T>, Cols::run>;
    using Raw = RawRun<remove_cvref_t<T>, Cols::run>;
    Raw raw[Result::RowSide::count][Cols::count / Cols::run];
    if (Cols::run > 1 && is_vectorizable<Cols::run>(window)) {
      Run filled;
      TILE_UNROLL
      for (auto& element : filled.at) element = fill;
      const int first = first_col<Result, RowOf>();
      each_register<Result, Cols::run>([&](int i, int j) {
        Raw& run = raw[i][j / Cols::run] = bit_cast<Raw>(filled);
        const int col = first + Cols::Axis::offset(j);
        if (row_of(i).exists && window.cols.holds(col))
          run = *reinterpret_cast<const Raw*>(window.data + (window.corner + row_of(i).offset) + col);
      });
    } else {
      const Index col_stride = Result::Block::streaming ? window.col_stride : opaque(window.col_stride);
      each_register<Result, Cols::run>([&](int i, int j) {
        Run run;
        TILE_UNROLL
        for (int v = 0; v < Cols::run; ++v) {
          const int col = Cols::coordinate(j + v);
          const Index offset = window.corner + row_of(i).offset + col * col_stride;
          run.at[v] = row_of(i).exists && window.cols.holds(col) ? window.data[offset] : fill;
        }
        raw[i][j / Cols::run] = bit_cast<Raw>(run);
      });
    }
    each_register<Result>(
        [&](int i, int j) { result.registers.at[i][j] = bit_cast<Run>(raw[i][j / Cols::run]).at[j % Cols::run]; });
  }
  return result;
}

/// Calls f(element of the tensor, i, j) for each register that this thread owns and the window holds.
template <class ATile, class T, class RowOf, class F>
TILE_INLINE auto each_destination(const Window<T>& window, [[maybe_unused]] RowOf row_of, [[maybe_unused]] F f) {
  static_assert(is_same_v<T, remove_cvref_t<T>>, "this Tensor is const, so it cannot be written");
  if constexpr (ATile::Block::computes) {
    using Rows = typename ATile::RowSide;
    using Cols = typename ATile::ColSide;
    const Index col_stride = ATile::Block::streaming ? window.col_stride : opaque(window.col_stride);
    each_register<ATile>([&](int i, int j) {
      const int col = Cols::coordinate(j);
      if (!Rows::owns(i) || !Cols::owns(j) || !row_of(i).exists || !window.cols.holds(col)) return;
      f(window.data[window.corner + row_of(i).offset + col * col_stride], i, j);
    });
  }
}

/// Stores a tile through a window for which is_vectorizable holds, except that a `ragged` one may end inside a run.
template <bool ragged, class T, class RowOf, class ATile>
TILE_INLINE void store_runs(const Window<T>& window, RowOf row_of, const ATile& tile) {
  using Rows = typename ATile::RowSide;
  using Cols = typename ATile::ColSide;
  const int first = first_col<ATile, RowOf>();
  each_register<ATile, Cols::run>([&](int i, int j) {
    const int col = first + Cols::Axis::offset(j);
    if (!Rows::owns(i) || !Cols::owns(j) || !row_of(i).exists || !window.cols.holds(col)) return;
    T* const to = window.data + (window.corner + row_of(i).offset) + col;
    if (!ragged || col + Cols::run <= window.cols.end) {
      // Through a pointer that the compiler can follow, it often stores each word of a long run by itself.
      const auto address = reinterpret_cast<u64>(to);
      *global_at<RawRun<T, Cols::run>>(Cols::run > 2 ? opaque(address) : address) =
          packed<Cols::run>(&tile.registers.at[i][j]);
    } else {
      TILE_UNROLL
      for (int v = 0; v < Cols::run - 1; ++v) {
        if (col + v < window.cols.end) to[v] = tile.registers.at[i][j + v];
      }
    }
  });
}

template <class T, class RowOf, class ATile>
TILE_INLINE auto store_rows(const Window<T>& whole, RowOf row_of, const ATile& tile) {
  const auto values = cast<remove_cvref_t<T>>(tile);
  const Window<T> window = cut_to<ATile::cols>(whole);
  if constexpr (states_alignment<ATile> && is_same_v<T, remove_cvref_t<T>>) {
    store_stated_runs(window, row_of, values);
  } else {
    if constexpr (ATile::Block::computes && ATile::ColSide::run > 1 && is_same_v<T, remove_cvref_t<T>>) {
      if (is_vectorizable<ATile::ColSide::run>(window)) return store_runs<false>(window, row_of, values);
    }
    each_destination<ATile>(window, row_of, [&](auto& to, auto i, auto j) { to = element_at(values, i, j); });
  }
}

template <class Mask, class ATile>
constexpr bool check_mask() {
  static_assert(is_same_v<ElementOf<Mask>, bool>, "a mask is a tile of bool, such as the result of a comparison");
  using Both = typename Broadcasted<bool, Mask, ATile>::Type;
  static_assert(Both::rows == ATile::rows && Both::cols == ATile::cols, "the mask is larger than the tile");
  return true;
}

}  // namespace detail

/// How many elements a window's corner lies past a multiple of 16 bytes. Tiles that start so much earlier move fastest.
template <class T>
TILE_INLINE int misalignment(const Window<T>& window) {
  return detail::misalignment_of(window.data, window.corner);
}

/// The tile at a window, with `fill` beyond the tensor's edge. Sides left out are those of the kernel's tile.
template <int Rows = 0, int Cols = 0, class Block, class T, class Fill = int>
TILE_INLINE auto load(Block /*block*/, const Window<T>& window, Fill fill = 0) {
  using Result = detail::TileIn<Block, detail::remove_cvref_t<T>, Rows, Cols>;
  return detail::load_rows<Result>(window, detail::convert_to<detail::remove_cvref_t<T>>(fill),
                                   detail::rows_in<Result>(window));
}

/// A tile of the mask's shape. Where the mask is false, memory is not read and the value is `fill`.
template <class Mask, class T, class Fill = int>
TILE_INLINE auto load_if(const Mask& mask, const Window<T>& window, Fill fill = 0) {
  static_assert(detail::check_mask<Mask, Mask>());
  const auto otherwise = detail::convert_to<detail::remove_cvref_t<T>>(fill);
  return map(
      [&](bool wanted, int row, int col) {
        return wanted && row < Mask::rows && col < Mask::cols && window.holds(row, col) ? window(row, col) : otherwise;
      },
      mask);
}

/// Writes a tile, converted to the tensor's type.
template <class T, class ATile>
TILE_INLINE auto store(const Window<T>& window, const ATile& tile) {
  static_assert(detail::is_tile<ATile>, "store() takes a tile in registers; full(block, value) makes one of a scalar");
  detail::store_rows(window, detail::rows_in<ATile>(window), tile);
}

/// Writes the elements of a tile where the mask is true.
template <class Mask, class T, class ATile>
TILE_INLINE auto store_if(const Mask& mask, const Window<T>& window, const ATile& tile) {
  static_assert(detail::check_mask<Mask, ATile>());
  detail::each_destination<ATile>(window, detail::rows_in<ATile>(window), [&](auto& to, auto i, auto j) {
    if (detail::Broadcast<Mask>::at(mask, i, j)) to = detail::convert_to<T>(detail::element_at(tile, i, j));
  });
}

}  // namespace tile
