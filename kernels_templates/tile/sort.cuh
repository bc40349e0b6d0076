// Positions of a row's extremes, and its order.
#pragma once

#include "tile/reduce.cuh"
#include "tile/reshape.cuh"

namespace tile {

/// Values, and the columns that they came from.
template <class Values, class Indices>
struct Sorted {
  Values values;
  Indices indices;
};
template <class Values, class Indices>
Sorted(Values, Indices) -> Sorted<Values, Indices>;

namespace detail {

/// A value and its index as unsigned integers, whose order is total, and is that of the indices for equal values.
template <class T, bool descending>
struct Ranked {
  using Number = Promoted<T>;
  using Key = conditional_t<sizeof(Number) == 8, u64, u32>;
  static constexpr Key top = Key{1} << (8 * sizeof(Key) - 1);
  static constexpr Key flip = descending ? ~Key{0} : 0;

  Key key = ~Key{0};  ///< By default it is padding, which comes last.
  u32 place = ~0U;    ///< Twice the index, and 1 more for a negative zero, which has the key of zero.

  /// A NaN is the greatest value, or else the least.
  TILE_INLINE static Ranked of(T given, u32 index, bool nan_is_greatest) {
    const Number value = given;
    const auto bits = bit_cast<Key>(value);
    if constexpr (is_integer<Number>) return {bits ^ (Number(-1) < Number(1) ? top : 0) ^ flip, 2 * index};
    const Key ordered = bits > top ? ~bits : bits | top;
    const bool is_nan = value != value;  // NOLINT(misc-redundant-expression)
    return {(is_nan ? nan_is_greatest ? ~Key{0} : 0 : ordered) ^ flip, 2 * index + (bits == top ? 1 : 0)};
  }

  TILE_INLINE static Ranked either(bool first, Ranked a, Ranked b) {
    return {first ? a.key : b.key, first ? a.place : b.place};
  }

  TILE_INLINE int index() const { return static_cast<int>(place / 2); }
  TILE_INLINE T value() const {
    const Key own = key ^ flip;
    if constexpr (is_integer<Number>) return convert_to<T>(bit_cast<Number>(own ^ (Number(-1) < Number(1) ? top : 0)));
    return convert_to<T>(bit_cast<Number>(own < top ? ~own : place % 2 == 1 ? top : own ^ top));
  }

  TILE_INLINE bool operator<(Ranked other) const {
    if constexpr (sizeof(Key) == 4) return (u64{key} << 32 | place) < (u64{other.key} << 32 | other.place);
    return (key < other.key) | ((key == other.key) & (place < other.place));
  }
};

struct Earlier {
  template <class Item>
  TILE_INLINE Item operator()(Item a, Item b) const {
    return Item::either(a < b, a, b);
  }
};

template <bool in_rows, bool greatest, class ATile, class T = typename ATile::Element>
TILE_INLINE auto arg_extreme(const ATile& tile) {
  using Item = Ranked<T, greatest>;
  const auto ranked =
      map([](T value, int row, int col) { return Item::of(value, in_rows ? col : row, !greatest); }, tile);

  return map([](Item item) { return item.index(); }, reduce<in_rows>(ranked, Item{}, Earlier{}));
}

/// The tile whose column c is column c ^ `bit` of this one: from a thread's own registers, its warp or its block.
template <int bit, class ATile>
TILE_INLINE ATile partners(const ATile& tile) {
  using Axis = typename ATile::ColSide::Axis;
  if constexpr (bit >= Axis::warp_span && bit < Axis::span) {
    return exchanged<ATile>(tile, [](int row, int col) { return Origin{row, col ^ bit}; });
  } else if constexpr (bit >= Axis::inner && bit < Axis::inner * Axis::lanes) {
    return generate<ATile>(
        [&](auto i, auto j) { return Lines<ATile, true>::from_partner(element_at(tile, i, j), bit / Axis::inner); });
  } else {
    constexpr int own = bit < Axis::inner  ? bit
                        : bit < Axis::span ? bit / Axis::lanes
                                           : bit / Axis::lanes / Axis::warps;
    return generate<ATile>([&](auto i, auto j) { return element_at(tile, i, j ^ own); });
  }
}

/// One stage of a bitonic sorting network, which merges runs of `size`.
template <int bit, class ATile>
TILE_INLINE void compare_across(ATile& tile, int size) {
  using Item = typename ATile::Element;
  if (bit >= size) return;
  const auto choose = [&](Item own, Item other, int /*row*/, int col) {
    return Item::either((own < other) == (((col & bit) == 0) == ((col & size) == 0)), own, other);
  };
  tile = map(choose, tile, partners<bit>(tile));
}

template <class ATile, int... stage>
TILE_INLINE void bitonic_sort([[maybe_unused]] ATile& tile, index_sequence<stage...> /*stages*/) {
  TILE_NO_UNROLL
  for (int size = 2; size <= ATile::cols; size *= 2) (compare_across<(ATile::cols >> (stage + 1))>(tile, size), ...);
}

constexpr int log2_of(int power) { return power <= 1 ? 0 : 1 + log2_of(power / 2); }

/// The first `count` of each row, in order.
template <int count, class Block, class Item, int Rows, int Cols>
TILE_INLINE auto first_in_order(const Tile<Block, Item, Rows, Cols>& ranked) {
  if constexpr (count <= 32 && 4 * count <= Cols) {  // so few are sooner found one by one
    auto found = full<Rows, count>(Block{}, Item{});
    auto last = full<Rows, 1>(Block{}, Item{});
    TILE_NO_UNROLL
    for (int number = 0; number < count; ++number) {
      const auto if_left = [&](Item item, Item before) {
        return Item::either((number == 0) | (before < item), item, {});
      };
      last = reduce<true>(map(if_left, ranked, last), Item{}, Earlier{});
      found = map([&](Item own, Item next, int /*row*/, int col) { return Item::either(col == number, next, own); },
                  found, last);
    }
    return found;
  } else {
    // Side by side, warpgroups would meet at several stages, and their columns need not be a power of two.
    using WholeRows = typename Block::template WithLayout<ThreadLayout{1, 1, Block::layout.run}>;
    auto all = full<Rows, bit_ceil(Cols)>(WholeRows{}, Item{});
    set_columns<0>(all, ranked);
    bitonic_sort(all, make_index_sequence<log2_of(bit_ceil(Cols))>{});
    return convert_layout(Block{}, columns<0, count>(all));
  }
}

template <bool descending, int count, class ATile, class T = typename ATile::Element>
TILE_INLINE auto sorted(const ATile& tile) {
  static_assert(is_number<T>, "only a tile of numbers can be sorted");
  using Item = Ranked<T, descending>;
  const auto kept =
      first_in_order<count>(map([](T value, int /*row*/, int col) { return Item::of(value, col, true); }, tile));
  return Sorted{map([](Item item) { return item.value(); }, kept), map([](Item item) { return item.index(); }, kept)};
}

}  // namespace detail

/// A column with the first position of each row's greatest value. As in row_max(), a NaN loses.
template <class ATile>
TILE_INLINE auto row_argmax(const ATile& tile) {
  return detail::arg_extreme<true, true>(tile);
}
template <class ATile>
TILE_INLINE auto row_argmin(const ATile& tile) {
  return detail::arg_extreme<true, false>(tile);
}
template <class ATile>
TILE_INLINE auto col_argmax(const ATile& tile) {
  return detail::arg_extreme<false, true>(tile);
}
template <class ATile>
TILE_INLINE auto col_argmin(const ATile& tile) {
  return detail::arg_extreme<false, false>(tile);
}

/// Sorts each row. The sort is stable, and a NaN counts as the greatest value.
template <bool descending = false, class ATile>
TILE_INLINE auto row_sort(const ATile& tile) {
  return detail::sorted<descending, ATile::cols>(tile);
}

/// The k greatest of each row, from the greatest down.
template <int k, class ATile>
TILE_INLINE auto row_top_k(const ATile& tile) {
  static_assert(k >= 1 && k <= ATile::cols, "k is from 1 to the tile's columns");
  return detail::sorted<true, k>(tile);
}

}  // namespace tile
