// Tensors in global memory, and the windows through which tiles are read from and written to them.
#pragma once

#include "tile/core/types.cuh"

namespace tile {

/// The top left corner of a tile. `batch` counts through all the leading dimensions together.
struct Position {
  Index batch;
  Index row;
  Index col;
};

/// The coordinates [begin, end), counted from a window's corner, that lie inside the tensor.
struct Bounds {
  int begin;
  int end;

  TILE_INLINE bool holds(int coordinate) const { return coordinate >= begin && coordinate < end; }
  /// Whether it holds every coordinate below `count`.
  TILE_INLINE bool covers(int count) const { return (begin == 0) & (end >= count); }

  TILE_INLINE static Bounds from(Index corner, Index extent) {
    constexpr Index far = 1 << 30;  // beyond any tile
    // In this form the compiler sees that a corner from tiles() gives 0, and drops all the code for other cases.
    return {corner >= 0 ? 0 : static_cast<int>(-detail::max(corner, -far)),
            static_cast<int>(detail::clamp<Index>(extent - corner, 0, far))};
  }
};

/// A tensor's last two dimensions as seen from a corner, which may lie outside it. The tile gives the size.
template <class T>
struct Window {
  T* data;
  Index corner;  ///< In elements from `data`.
  Index row_stride;
  Index col_stride;
  Bounds rows;
  Bounds cols;

  TILE_INLINE bool holds(int row, int col) const { return rows.holds(row) && cols.holds(col); }
  TILE_INLINE T& operator()(int row, int col) const { return data[corner + row * row_stride + col * col_stride]; }
};

template <class T>
TILE_INLINE Window<T> transposed(const Window<T>& window) {
  return {window.data, window.corner, window.col_stride, window.row_stride, window.cols, window.rows};
}

namespace detail {

template <int rank>
struct Coordinates {
  Index of[rank];
};

template <int rank, class... Integers>
TILE_INLINE Coordinates<rank> locate(const Index (&/*extents*/)[rank], Integers... values) {
  static_assert(sizeof...(Integers) == rank, "give one coordinate for each dimension of the tensor, or a Position");
  static_assert((is_integer<Integers> && ...),
                "coordinates must be uniform integers; to index by a tile, use rows_at() or elements_at(), and by a "
                "function, a Gathered input");
  return {{static_cast<Index>(values)...}};
}

template <int rank>
TILE_INLINE Coordinates<rank> locate(const Index (&extents)[rank], Position position) {
  Coordinates<rank> result{};
  result.of[rank - 1] = position.col;
  if constexpr (rank > 1) result.of[rank - 2] = position.row;
  auto batch = static_cast<u32>(position.batch);
  static_for<0, rank - 3>([&](int back) {
    const int d = rank - 3 - back;
    const u32 extent = max(static_cast<u32>(extents[d]), 1U);
    result.of[d] = batch % extent;
    batch /= extent;
  });
  if constexpr (rank > 2) result.of[0] = batch;
  return result;
}

/// Where one row of a tile lies, in elements from its window's corner.
struct Row {
  Index offset;
  bool exists;
};

/// The Row at the first `count` of these coordinates, from the start of the tensor.
template <int count, class ATensor, int rank>
TILE_INLINE Row find_row(const ATensor& tensor, const Coordinates<rank>& at) {
  Row row{0, true};
  static_for<0, count>([&](int d) {
    row.exists &= static_cast<u64>(at.of[d]) < static_cast<u64>(tensor.extents[d]);
    row.offset += (row.exists ? at.of[d] : 0) * tensor.strides[d];
  });
  return row;
}

template <class Integer>
TILE_INLINE Coordinates<1> as_coordinates(Integer only) {
  static_assert(is_integer<Integer>, "a row is at an integer, or at row_coordinates(...)");
  return {{static_cast<Index>(only)}};
}
template <int rank>
TILE_INLINE Coordinates<rank> as_coordinates(const Coordinates<rank>& all) {
  return all;
}

}  // namespace detail

/// Where a row of a Gathered input lies: a coordinate for each dimension but the last.
template <class... Integers>
TILE_INLINE detail::Coordinates<sizeof...(Integers)> row_coordinates(Integers... values) {
  static_assert((detail::is_integer<Integers> && ...), "coordinates are integers");
  return {{static_cast<Index>(values)...}};
}

/// A kernel parameter that is read and written in place, with any strides. Make T const for one that is only read.
template <class T, int Rank = 2>
struct Tensor {
  static_assert(Rank >= 1 && Rank <= abi::max_rank, "a Tensor has 1 to 5 dimensions");
  static_assert(detail::is_element<detail::remove_cvref_t<T>>,
                "a Tensor holds one of the element types, such as f32 or bf16");
  using Element = detail::remove_cvref_t<T>;
  static constexpr int rank = Rank;

  T* data;
  Index extents[Rank];
  Index strides[Rank];

  /// What only reads takes a writable tensor too.
  template <class Const>
  TILE_INLINE operator Tensor<Const, Rank>() const requires detail::is_same_v<Const, const T> {
    Tensor<Const, Rank> view{data, {}, {}};
    detail::static_for<0, Rank>([&](int d) {
      view.extents[d] = extents[d];
      view.strides[d] = strides[d];
    });
    return view;
  }

  TILE_INLINE Index extent(int dimension) const { return extents[dimension]; }
  TILE_INLINE Index cols() const { return extents[Rank - 1]; }
  /// A tensor of one dimension is a single row.
  TILE_INLINE Index rows() const { return Rank > 1 ? extents[detail::max(Rank - 2, 0)] : 1; }
  TILE_INLINE Index batches() const {
    Index count = 1;
    detail::static_for<0, Rank - 2>([&](int d) { count *= extents[d]; });
    return count;
  }

  /// The window at these coordinates, one for each dimension, or at a Position.
  template <class... Where>
  TILE_INLINE Window<T> at(Where... where) const {
    return window(detail::locate(extents, where...));
  }

  /// One element as a uniform scalar. Out of bounds it is zero, and an error on the host.
  template <class... Integers>
  TILE_INLINE Element operator()(Integers... where) const {
    const Window<T> cell = at(where...);
    detail::expect(cell.holds(0, 0), "a scalar was read from outside its tensor");
    return cell.holds(0, 0) ? cell(0, 0) : Element{};
  }

  /// The part [begin, end) of one dimension, cut to what exists.
  TILE_INLINE Tensor slice(int dimension, Index begin, Index end) const {
    Tensor part = *this;
    begin = detail::clamp<Index>(begin, 0, extents[dimension]);
    part.extents[dimension] = detail::clamp(end, begin, extents[dimension]) - begin;
    if (part.extents[dimension] > 0) part.data += begin * strides[dimension];
    return part;
  }

  /// Fixes the first coordinate. Out of bounds, the result is empty.
  TILE_INLINE auto operator[](Index index) const {
    static_assert(Rank > 1, "read an element of a one-dimensional Tensor with x(i)");
    const bool inside = index >= 0 && index < extents[0];
    Tensor<T, detail::max(Rank - 1, 1)> part{inside ? data + index * strides[0] : data, {}, {}};
    TILE_UNROLL
    for (int d = 1; d < Rank; ++d) {
      part.extents[d - 1] = inside ? extents[d] : 0;
      part.strides[d - 1] = strides[d];
    }
    return part;
  }

  /// Every `step`-th element of one dimension.
  TILE_INLINE Tensor every(int dimension, Index step) const {
    detail::expect(step > 0, "every() needs a positive step");
    Tensor part = *this;
    part.extents[dimension] = ceil_div(extents[dimension], step);
    part.strides[dimension] *= step;
    return part;
  }

  TILE_INLINE Tensor swapped(int first, int second) const {
    Tensor result = *this;
    result.extents[first] = extents[second];
    result.extents[second] = extents[first];
    result.strides[first] = strides[second];
    result.strides[second] = strides[first];
    return result;
  }

  TILE_INLINE Window<T> window(const detail::Coordinates<Rank>& at) const {
    Window<T> result{data, 0, 0, strides[Rank - 1], {0, 1}, Bounds::from(at.of[Rank - 1], cols())};
    if constexpr (Rank > 1) {
      result.row_stride = strides[Rank - 2];
      result.rows = Bounds::from(at.of[Rank - 2], rows());
    }
    detail::static_for<0, Rank>([&](int d) {
      result.corner += at.of[d] * strides[d];
      if (d < Rank - 2 && (at.of[d] < 0 || at.of[d] >= extents[d])) result.rows.end = 0;
    });
    return result;
  }
};

template <class T, int Rank>
TILE_INLINE Tensor<T, Rank> transposed(const Tensor<T, Rank>& tensor) {
  static_assert(Rank > 1, "to read a one-dimensional Tensor as a column, transpose its window: transposed(x.at(i))");
  return tensor.swapped(Rank - 2, Rank - 1);
}

}  // namespace tile
