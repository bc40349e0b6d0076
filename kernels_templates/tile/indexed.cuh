// Reads and writes Tensors at coordinates that tiles give.
#pragma once

#include "tile/access.cuh"

namespace tile {
namespace detail {

/// Rows of a tensor that need not be neighbours. `Rows` is a column of Row.
template <class T, class Rows>
struct IndexedRows {
  Window<T> window;
  Rows rows;

  struct RowOf {
    static constexpr bool is_gathered = true;
    const Rows& rows;

    TILE_INLINE Row operator()(auto i) const { return element_at(rows, i, 0); }
  };
  TILE_INLINE RowOf row_of() const { return {rows}; }
};

/// Elements of a tensor that need not be neighbours. `Addresses` is a tile of pointers, null outside the tensor.
template <class Addresses>
struct IndexedElements {
  Addresses addresses;
};

/// Calls f(address, value, i, j) in one thread for each element of a tile of pointers that is not null.
template <class Addresses, class Values, class F>
TILE_INLINE auto each_address([[maybe_unused]] const Addresses& addresses, [[maybe_unused]] const Values& values,
                              [[maybe_unused]] F f) {
  using Both = typename Broadcasted<bool, Addresses, Values>::Type;
  static_assert(Both::rows == Addresses::rows && Both::cols == Addresses::cols, "there are more values than places");
  static_assert(
      requires(typename Addresses::Element to) { *to = {}; }, "this Tensor is const, so it cannot be written");
  if constexpr (Addresses::Block::computes) {
    each_register<Addresses>([&](int i, int j) {
      auto* const address = addresses.registers.at[i][j];
      if (Addresses::RowSide::owns(i) && Addresses::ColSide::owns(j) && address != nullptr)
        f(address, element_at(values, i, j), i, j);
    });
  }
}

}  // namespace detail

/// `table[index]` for each element of `index`, with `fill` where that is out of bounds.
template <class T, int Rank, class Indices, class Fill = int>
TILE_INLINE auto gather(const Tensor<T, Rank>& table, const Indices& indices, Fill fill = 0) {
  static_assert(Rank == 1, "gather() reads a one-dimensional Tensor; for rows of a matrix, use gather_rows()");
  static_assert(detail::is_integer<detail::ElementOf<Indices>>, "gather() takes a tile of integers");
  const auto otherwise = detail::convert_to<detail::remove_cvref_t<T>>(fill);
  return map([&](Index i) { return i >= 0 && i < table.cols() ? table.data[i * table.strides[0]] : otherwise; },
             indices);
}

/// The window whose rows are at these coordinates, one for each dimension. Any but the last may be a column of
/// integers, with a value for each row. Rows outside the tensor are neither read nor written.
template <class T, int Rank, class... Where>
TILE_INLINE auto rows_at(const Tensor<T, Rank>& tensor, const Where&... where) {
  using namespace detail;
  static_assert(sizeof...(Where) == Rank, "give one coordinate for each dimension of the tensor");
  static_assert(AnyTile<Where...> && ((is_integer<ElementOf<Where>> && Broadcast<Where>::cols == 1) && ...),
                "rows_at() takes columns of integers, such as load<rows, 1>(block, transposed(ids.at(row)))");
  const auto last = get<Rank - 1>(Tuple<Where...>{{where}...});
  static_assert(!is_tile<remove_cvref_t<decltype(last)>>, "the last coordinate of rows_at() is a uniform integer");
  const auto col = static_cast<Index>(last);
  Window<T> window{tensor.data, col * tensor.strides[Rank - 1],  0, tensor.strides[Rank - 1],
                   {},          Bounds::from(col, tensor.cols())};
  static_for<0, Rank - 1>([&](int d) { window.row_stride |= tensor.extents[d] > 1 ? tensor.strides[d] : 0; });
  const auto row_of = [&](ElementOf<Where>... values) {
    return find_row<Rank - 1>(tensor, Coordinates<Rank>{{static_cast<Index>(values)...}});
  };
  return IndexedRows<T, decltype(map(row_of, where...))>{window, map(row_of, where...)};
}

template <int Cols = 0, class T, class Rows, class Fill = int>
TILE_INLINE auto load(const detail::IndexedRows<T, Rows>& from, Fill fill = 0) {
  using Result = detail::TileIn<typename Rows::Block, detail::remove_cvref_t<T>, Rows::rows, Cols>;
  return detail::load_rows<Result>(from.window, detail::convert_to<detail::remove_cvref_t<T>>(fill), from.row_of());
}

/// If two rows have the same coordinates, each element is that of one of them.
template <class T, class Rows, class ATile>
TILE_INLINE auto store(const detail::IndexedRows<T, Rows>& to, const ATile& tile) {
  static_assert(detail::check_layouts<typename ATile::Block, Rows>());
  static_assert(detail::is_tile<ATile> && ATile::rows == Rows::rows,
                "store() takes a tile in registers with as many rows as rows_at() was given");
  detail::store_rows(to.window, to.row_of(), tile);
}

/// The window whose elements are at these coordinates, one for each dimension: integers, or tiles of them that
/// broadcast. Elements outside the tensor are neither read nor written.
template <class T, int Rank, class... Where>
TILE_INLINE auto elements_at(const Tensor<T, Rank>& tensor, const Where&... where) {
  using namespace detail;
  static_assert(sizeof...(Where) == Rank, "give one coordinate for each dimension of the tensor");
  static_assert(AnyTile<Where...> && (is_integer<ElementOf<Where>> && ...),
                "elements_at() takes integers, of which at least one is a tile; a single element is at x.at(i)");
  const auto address = [&](ElementOf<Where>... values) {
    const Row element = find_row<Rank>(tensor, Coordinates<Rank>{{static_cast<Index>(values)...}});
    return element.exists ? tensor.data + element.offset : nullptr;
  };
  return IndexedElements<decltype(map(address, where...))>{map(address, where...)};
}

template <class Addresses, class Fill = int>
TILE_INLINE auto load(const detail::IndexedElements<Addresses>& from, Fill fill = 0) {
  return map([&]<class T>(T* address) { return address != nullptr ? *address : cast<detail::remove_cvref_t<T>>(fill); },
             from.addresses);
}

/// Scatters a tile, or what broadcasts to one. Where several have the same coordinates, one of them is stored.
template <class Addresses, class Values>
TILE_INLINE auto store(const detail::IndexedElements<Addresses>& to, const Values& values) {
  detail::each_address(to.addresses, values,
                       []<class T>(T* address, auto value, int /*i*/, int /*j*/) { *address = cast<T>(value); });
}

/// The tile whose row r is row `indices[r]` of the matrix, from column `col` on. `indices` is a column of integers.
template <int Cols = 0, class T, int Rank, class Indices, class Fill = int>
TILE_INLINE auto gather_rows(const Tensor<T, Rank>& matrix, const Indices& indices, Index col, Fill fill = 0) {
  static_assert(Rank == 2, "gather_rows() reads a two-dimensional Tensor; for others there is rows_at()");
  return load<Cols>(rows_at(matrix, indices, col), fill);
}

}  // namespace tile
