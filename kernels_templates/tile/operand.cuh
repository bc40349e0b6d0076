// Kernel parameters that move through shared memory a whole tile at a time: the inputs and outputs of products.
#pragma once

#include "tile/tile_ref.cuh"

namespace tile {
namespace detail {

template <class OperandFormat, bool Clipped = false>
struct Operand {
  using Format = OperandFormat;
  using Element = typename Format::Element;
  static constexpr int rank = Format::rank;
  static constexpr int contiguous = Format::order == row_major ? rank - 1 : rank - 2;

  typename Format::View tensor;
  const TensorMap* map;
  Coordinates<rank> origin;
  bool cut_inside_lines = false;

  TILE_INLINE Index extent(int dimension) const { return tensor.extent(dimension); }
  TILE_INLINE Index rows() const { return tensor.rows(); }
  TILE_INLINE Index cols() const { return tensor.cols(); }
  TILE_INLINE Index batches() const { return tensor.batches(); }

  /// The tile at these coordinates, one for each dimension, or at a Position.
  template <class... Where>
  TILE_INLINE TileRef<Format, Clipped> at(Where... where) const {
    static_assert(!Format::paged, "the first coordinate of a Paged input is Pages{table, length}");
    static_assert(!Format::gathered, "a tile of a Gathered input is at(function of the row, column)");
    return ref_at(locate(tensor.extents, where...));
  }

  /// The tile of a Gathered input from a column on, whose row r is at `row_at(r)`: an integer, or row_coordinates(...).
  template <class RowAt, class Col>
  TILE_INLINE auto at(RowAt row_at, Col col) const requires(Format::gathered) {
    static_assert(
        requires { row_at(0); },
        "a tile of a Gathered input is at(row_at, col), where row_at(int row) says where a row lies");
    GatheredTileRef<Format> ref{all_rows_from(col), {}};
    TILE_UNROLL
    for (int i = 0; i < ref.found; ++i) {
      const auto where = as_coordinates(row_at(ref.row(i)));
      static_assert(sizeof where.of == (rank - 1) * sizeof(Index), "give a coordinate for each dimension but the last");
      const Row row = find_row<rank - 1>(tensor, where);
      ref.starts.at[i] =
          row.exists ? tensor.data + row.offset + col * (TILE_ON_GPU ? 1 : tensor.strides[rank - 1]) : nullptr;
    }
    return ref;
  }

  /// The rows of an earlier tile from another column on, without looking them up again.
  template <class Col>
  TILE_INLINE auto at(GatheredTileRef<Format> ref, Col col) const requires(Format::gathered) {
    const Index distance =
        (static_cast<Index>(col) - ref.corner.of[rank - 1]) * (TILE_ON_GPU ? 1 : tensor.strides[rank - 1]);
    static_cast<TileRef<Format, false>&>(ref) = all_rows_from(col);
    TILE_UNROLL
    for (auto& start : ref.starts.at) start = start != nullptr ? start + distance : nullptr;
    return ref;
  }

  /// The tile of a Gathered input at a row of a sequence, in pages of any size.
  template <class... Where>
  TILE_INLINE GatheredTileRef<Format> at(Pages sequence, Where... where) const
      requires(Format::gathered && sizeof...(Where) > 1) {
    const Coordinates<rank> corner = locate(tensor.extents, 0, where...);
    const u32 page_rows = max(static_cast<u32>(rows()), 1U);
    const auto row_at = [&](int row) {
      const Index token = corner.of[rank - 2] + row;
      const u32 entry = static_cast<u32>(token) / page_rows;
      const bool exists = token >= max(sequence.first, 0) && token < sequence.length && entry < sequence.table.cols();
      Coordinates<rank - 1> place{{exists ? sequence.table.data[entry * sequence.table.strides[0]] : -1}};
      static_for<1, rank - 2>([&](int d) { place.of[d] = corner.of[d]; });
      place.of[rank - 2] = static_cast<u32>(token) - entry * page_rows;
      return place;
    };
    return at(row_at, corner.of[rank - 1]);
  }

  /// The tile of a Paged input at a row of the sequence that those pages hold.
  template <class... Where>
  TILE_INLINE PagedTileRef<Format> at(Pages sequence, Where... where) const requires(!Format::gathered) {
    static_assert(Format::paged, "only a Paged or Gathered input takes Pages as its first coordinate");
    Coordinates<rank> local = locate(tensor.extents, 0, where...);
    const auto row = static_cast<int>(local.of[rank - 2]);
    const auto page_rows = static_cast<u32>(rows());
    expect(page_rows >= 16 && (page_rows & (page_rows - 1)) == 0, "a page's rows are a power of two, from 16");
    expect(row % 16 == 0, "a tile of a Paged input starts at a multiple of 16 rows");
    local.of[rank - 2] = 0;
    const TileRef<Format, false> start = ref_at(local);
    const int shift = bit_width(page_rows) - 1;
    const auto length = static_cast<int>(min<Index>(sequence.length, sequence.table.cols() << shift));
    const PageTable page_table{sequence.table.data,         sequence.table.strides[0], length, shift,
                               static_cast<u32>(extent(0)), tensor.strides[0]};
    PagedTileRef<Format> ref{{map, start.corner, start.is_empty, start.window},
                             page_table,
                             static_cast<u32>(row),
                             page_table.pages_from<PagedTileRef<Format>::at_once>(
                                 row + PagedTileRef<Format>::first_looked_up(), Format::piece_lines),
                             page_table.entry_for(row + sequence.step)};
    if (start.window.rows.end > 0) ref.window.rows.end = max(length, row) - row;
    ref.window.rows.begin = max(sequence.first, row, 0) - row;
    return ref;
  }

  /// The part [begin, end) of one dimension. Beyond it, tiles read as zero and are not written.
  TILE_INLINE Operand<Format, true> slice(int dimension, Index begin, Index end) const {
    static_assert(!Format::paged, "a Paged input cannot be sliced; Pages gives the length of its sequence");
    static_assert(!Format::gathered, "a Gathered input cannot be sliced; give -1 for a row that is to be zero");
    Operand<Format, true> part{tensor.slice(dimension, begin, end), map, origin,
                               cut_inside_lines || dimension == contiguous};
    if (part.extent(dimension) > 0) part.origin.of[dimension] += max<Index>(begin, 0);
    return part;
  }

 private:
  TILE_INLINE TileRef<Format, Clipped> all_rows_from(Index col) const {
    Coordinates<rank> corner{};
    corner.of[rank - 1] = col;
    TileRef<Format, Clipped> ref = ref_at(corner);
    ref.window.rows = {0, Format::rows};
    return ref;
  }

  TILE_INLINE TileRef<Format, Clipped> ref_at(const Coordinates<rank>& local) const {
    TileRef<Format, Clipped> ref{map, local, false, tensor.window(local), cut_inside_lines};
    static_for<0, rank>([&](int d) {
      ref.corner.of[d] += origin.of[d];
      ref.is_empty |= static_cast<int>(tensor.extents[d]) == 0;
    });
    expect(!Format::aligned || ref.corner.of[contiguous] * Index{sizeof(Element)} % 16 == 0,
           "a tile of an Input or Output must start at a multiple of 16 bytes along its contiguous dimension");
    expect(!Format::has_whole_panels ||
               (ref.corner.of[contiguous] | tensor.extents[contiguous]) * Index{sizeof(Element)} % 128 == 0,
           "the lines and the tiles of an InOneCopy input start and end at multiples of 128 bytes");
    static_for<0, rank>([&](int d) {
      expect(ref.corner.of[d] == static_cast<int>(ref.corner.of[d]),
             "the coordinates of a tile of an Input or Output must fit in 32 bits");
    });
    return ref;
  }
};

template <class AnOperand>
TILE_INLINE auto* format_of() {
  constexpr bool is_operand = requires { typename AnOperand::Format; };
  static_assert(is_operand, "Constant, Multicast and their like take an Input or Output, and not a Tensor");
  return static_cast<
      typename conditional_t<is_operand, AnOperand, Operand<Format<const f32, 64, 64, row_major, 2>>>::Format*>(
      nullptr);
}
template <class AnOperand>
using FormatOf = remove_cvref_t<decltype(*format_of<AnOperand>())>;

}  // namespace detail

/// The Tensor of an Input or Output, for loads and stores that do not go through shared memory.
template <class Format, bool clipped>
TILE_INLINE auto tensor_of(const detail::Operand<Format, clipped>& operand) {
  return operand.tensor;
}
template <class T, int rank>
TILE_INLINE auto tensor_of(const Tensor<T, rank>& tensor) {
  return tensor;
}

/// A tensor that is loaded through a Ring in tiles of Rows x Cols.
template <class T, int Rows, int Cols, Order order = row_major, int Rank = 2>
using Input = detail::Operand<detail::Format<const T, Rows, Cols, order, Rank>>;

/// A tensor that is stored in tiles of Rows x Cols.
template <class T, int Rows, int Cols, Order order = row_major, int Rank = 2>
using Output = detail::Operand<detail::Format<T, Rows, Cols, order, Rank>>;

/// An Output that is written in place whatever its alignment and strides, a little more slowly.
template <class AnOutput>
using Unaligned = detail::Operand<typename detail::FormatOf<AnOutput>::Unaligned>;

/// An Input whose lines beyond the tensor's edge may hold anything: rows if it is row_major, else columns. Hopper then
/// skips them, where it would otherwise fill them with zeros at a quarter of the speed of a copy.
template <class AnInput>
using Unpadded = detail::Operand<typename detail::FormatOf<AnInput>::Unpadded>;

/// An Input that no unfinished kernel writes. On Hopper, a kernel that looks ahead then fills a Ring's first stages
/// with its tiles before the previous kernel has ended.
template <class AnInput, bool holds = true>
using Constant =
    detail::Operand<typename detail::FormatOf<AnInput>::template WithPromises<holds ? detail::Promise::constant : 0>>;

/// An Input that will not be read again soon. On Hopper, L2 then evicts it first, and so keeps everything else.
template <class AnInput, bool holds = true>
using ReadOnce =
    detail::Operand<typename detail::FormatOf<AnInput>::template WithPromises<holds ? detail::Promise::read_once : 0>>;

/// An Input whose lines, and the tiles in them, start and end at multiples of 128 bytes. Hopper then fetches a tile by
/// one copy, and not by one for each 128 bytes of its width.
template <class AnInput>
using InOneCopy =
    detail::Operand<typename detail::FormatOf<AnInput>::template WithPromises<detail::Promise::whole_panels>>;

/// An Input whose first dimension counts pages, and whose rows are those of one page: a power of two, from 16. A tile
/// is put together from the pages that a table lists, and is zero where the table names none that exists.
template <class AnInput>
using Paged = detail::Operand<typename detail::FormatOf<AnInput>::template WithAddressing<detail::Addressing::paged>>;

/// An Input each of whose tiles' rows may come from anywhere. On Hopper, the loader is then a warpgroup, which copies
/// them by cp.async, or through its registers if it is to convert them from fp8 to a 16-bit type.
template <class AnInput, class To = typename AnInput::Element>
using Gathered =
    detail::Operand<typename detail::FormatOf<AnInput>::template WithAddressing<detail::Addressing::gathered, To>>;

/// An Input of which `Down` x `Across` neighbouring blocks of tiles() always load the same tile. TMA then fetches it
/// once for all of them, where it can multicast; elsewhere the hint is ignored.
template <class AnInput, int Down, int Across = 1>
using Multicast =
    detail::Operand<typename detail::FormatOf<AnInput>::template WithMulticast<(detail::drops_multicast ? 1 : Down),
                                                                               (detail::drops_multicast ? 1 : Across)>>;

}  // namespace tile
