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

/// Of a thread's element j in a row. From an opaque first column, the compiler would work each one out anew.
template <class ATile, class RowOf, class T>
TILE_INLINE T* address_in(const Window<T>& window, Row row, int first, int j) {
  T* const start = window.data + (window.corner + row.offset);
  const int offset = ATile::ColSide::Axis::offset(j);
  if constexpr (!ATile::Block::streaming && requires { RowOf::is_gathered; })
    return global_at<T>(opaque(reinterpret_cast<u64>(start + first))) + offset;
  return start + (first + offset);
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
          run = *reinterpret_cast<const Raw*>(address_in<Result, RowOf>(window, row_of(i), first, j));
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
    T* const to = address_in<ATile, RowOf>(window, row_of(i), first, j);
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

#if TILE_ON_GPU
/// A lane of a tensor-core accumulator has only 4 bytes together in 16 bits, so the lanes of a row first trade words.
template <class T, class RowOf, class ATile>
TILE_INLINE void store_by_quads(const Window<T>& window, RowOf row_of, const ATile& tile) {
  const int first = first_col<ATile, RowOf>();
  const int own = first + 3 * (first % 8);
  static_for<0, ATile::RowSide::count>([&](int i) {
    const bool exists = ATile::RowSide::owns(i) && row_of(i).exists;
    if (!__any_sync(~0U, exists)) return;
    static_for<0, ATile::ColSide::count / 8>([&](int piece) {
      Vector<u32, 4> words;
      static_for<0, 4>([&](int w) { words.at[w] = packed<2>(&tile.registers.at[i][8 * piece + 2 * w]).at[0]; });
      transpose_in_quad(words);
      if (exists && window.cols.holds(own + ATile::ColSide::Axis::offset(8 * piece)))
        *reinterpret_cast<Vector<u32, 4>*>(address_in<ATile, RowOf>(window, row_of(i), own, 8 * piece)) = words;
    });
  });
}

template <class T, class RowOf, class ATile, class Cols = typename ATile::ColSide>
inline constexpr bool stores_by_quads = requires {
  RowOf::is_gathered;
}
&&sizeof(T) == 2 && ATile::Block::computes && !ATile::Block::streaming && Cols::run == 2 && !Cols::padded
    && Cols::count % 8 == 0 && Cols::Axis::offset(6) == 24;
#endif

template <class T, class RowOf, class ATile>
TILE_INLINE auto store_rows(const Window<T>& whole, RowOf row_of, const ATile& tile) {
  const auto values = cast<remove_cvref_t<T>>(tile);
  const Window<T> window = cut_to<ATile::cols>(whole);
  if constexpr (states_alignment<ATile> && is_same_v<T, remove_cvref_t<T>>) {
    store_stated_runs(window, row_of, values);
  } else {
#if TILE_ON_GPU
    if constexpr (stores_by_quads<T, RowOf, ATile> && is_same_v<T, remove_cvref_t<T>>) {
      if (is_vectorizable<8>(window)) return store_by_quads(window, row_of, values);
    }
#endif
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
