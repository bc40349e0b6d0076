// Kernel parameters that move through shared memory a whole tile at a time: the inputs and outputs of products.
#pragma once

#include "tile/shared_tile.cuh"
#include "tile/tensor.cuh"

namespace tile {

/// A sequence of `length` rows in a Paged input: `table` lists its pages in order.
struct Pages {
  template <class Length, class First = int>
  TILE_INLINE Pages(Tensor<const i32, 1> table, Length length, First first = 0, int step = 0)
      : table(table), length(detail::saturate_to_int(length)), first(detail::saturate_to_int(first)), step(step) {}

  Tensor<const i32, 1> table;
  int length;
  int first;  ///< Rows before this one read as zero, as those from `length` on do.
  int step;   ///< A hint: the rows from this tile to one that will be loaded soon.
};

namespace detail {

struct TensorMap;

/// Everything that the type of an Input or Output fixes.
template <class T, int Rows, int Cols, Order TensorOrder, int Rank, int MulticastDown = 1, int MulticastAcross = 1,
          bool Aligned = true, bool Padded = true, bool InPages = false>
struct Format {
  static_assert(check_shared_shape<remove_cvref_t<T>, Rows, Cols>());
  static_assert(Rank >= 2, "an Input or Output has 2 to 5 dimensions");
  static_assert(Aligned || is_same_v<T, remove_cvref_t<T>>,
                "only an Output can be Unaligned; an unaligned Input is repacked");
  static_assert(MulticastDown * MulticastAcross == 1 || !is_same_v<T, remove_cvref_t<T>>,
                "only an Input can be Multicast");
  static_assert(Padded || !is_same_v<T, remove_cvref_t<T>>, "only an Input can be Unpadded");
  static_assert(!InPages || (!is_same_v<T, remove_cvref_t<T>> && TensorOrder == row_major && Rank >= 3 &&
                             MulticastDown * MulticastAcross == 1),
                "only a row_major Input of at least 3 dimensions can be Paged, and it cannot also be Multicast");
  using Element = remove_cvref_t<T>;
  using View = Tensor<T, Rank>;
  using SharedLayout = SharedLayoutOf<Element, Rows, Cols, TensorOrder>;
  static constexpr int rows = Rows;
  static constexpr int cols = Cols;
  static constexpr int rank = Rank;
  static constexpr Order order = TensorOrder;
  static constexpr bool writable = is_same_v<T, Element>;
  static constexpr bool aligned = Aligned;
  static constexpr bool padded = Padded;
  static constexpr int multicast_down = MulticastDown;
  static constexpr int multicast_across = MulticastAcross;
  static constexpr int multicast_size = MulticastDown * MulticastAcross;
  static constexpr bool paged = InPages;
  /// The lines of a tile that are neighbours in the tensor.
  static constexpr int piece_lines = InPages ? 16 : SharedLayout::outer;
  /// Hopper has a second tensor map, for the lines before the edge.
  static constexpr bool stops_at_edge = !Padded && !InPages;

  template <int down, int across>
  using WithMulticast = Format<T, Rows, Cols, TensorOrder, Rank, down, across, true, Padded, InPages>;
  using Unaligned = Format<T, Rows, Cols, TensorOrder, Rank, 1, 1, false>;
  using Unpadded = Format<T, Rows, Cols, TensorOrder, Rank, MulticastDown, MulticastAcross, true, false, InPages>;
  using Paged = Format<T, Rows, Cols, TensorOrder, Rank, MulticastDown, MulticastAcross, true, Padded, true>;
};

/// Where one tile of an operand lies in global memory. `Clipped` marks a tile of a slice, whose edge TMA does not know.
template <class OperandFormat, bool Clipped, bool Transposed = false>
struct TileRef {
  using Format = OperandFormat;
  static constexpr bool clipped = Clipped;

  template <class Block>
  using Shared =
      conditional_t<Transposed,
                    SharedTile<Block, typename Format::Element, Format::cols, Format::rows, flipped(Format::order)>,
                    SharedTile<Block, typename Format::Element, Format::rows, Format::cols, Format::order>>;

  const TensorMap* map;
  Coordinates<Format::rank> corner;  ///< In the whole tensor.
  bool is_empty;                     ///< The tensor has no elements.
  decltype(declval<typename Format::View>().at(Position{})) window;
  bool cut_inside_lines = false;  ///< The contiguous dimension was sliced.

  /// The window with the contiguous dimension last, as SharedLayout has it.
  TILE_INLINE auto lines() const { return Format::order == row_major ? window : transposed(window); }

  /// Calls f(ref, first line) for each run of lines that are neighbours in the tensor.
  template <class F>
  TILE_INLINE void each_piece(F f) const {
    f(*this, 0);
  }
};

template <int count>
struct PageList {
  int at[count];
};

/// Maps the rows of a sequence to their pages.
struct PageTable {
  const i32* table;
  Index table_stride;
  int length;
  int shift;  ///< A page has 2^shift rows.
  u32 page_count;
  Index page_stride;

  /// Rows beyond the end take the last page again, which costs one thread far less than a test for each.
  TILE_INLINE const i32* entry_for(u32 row) const {
    return table + (min<u32>(row, max(length, 1) - 1) >> shift) * table_stride;
  }

  template <int count>
  TILE_INLINE PageList<count> pages_from(u32 row, int stride) const {
    PageList<count> pages{};
    if (length > 0) static_for<0, count>([&](int i) { pages.at[i] = *entry_for(row + i * stride); });
    return pages;
  }
};

/// One tile of a sequence that is kept in pages. As a TileRef, it lies at the start of page 0.
template <class Format, bool Transposed = false>
struct PagedTileRef : TileRef<Format, true, Transposed> {
  static constexpr int height = Format::piece_lines;
  /// So many pages are looked up together, ahead of their use. Only for a small tile are there registers for all.
  static constexpr int at_once = Format::rows <= 64 && Format::cols <= 128 ? Format::rows / height : 1;

  PageTable page_table;
  u32 row;  ///< In the sequence.
  PageList<at_once> first_pages;
  const i32* later;  ///< An entry of the table that a tile or two further on will need.

  template <class F>
  TILE_INLINE void each_piece(F f) const {
    auto next = first_pages;
    TILE_NO_UNROLL
    for (int first = 0; first < Format::rows; first += at_once * height) {
      const auto pages = next;
      if (first + at_once * height < Format::rows)
        next = page_table.pages_from<at_once>(row + first + at_once * height, height);
      static_for<0, at_once>([&](int i) { f(piece_at(first + i * height, pages.at[i]), first + i * height); });
    }
  }

  /// TMA checks the page's bounds by itself, and does not look at the window.
  TILE_INLINE TileRef<Format, true> piece_at(int first, int page) const {
    const u32 in_page = (row + first) & ((1U << page_table.shift) - 1);
    const bool exists = static_cast<u32>(page) < page_table.page_count;
    TileRef<Format, true> piece{this->map, this->corner, this->is_empty, this->window};
    piece.corner.of[0] = page;
    piece.corner.of[Format::rank - 2] = in_page;
    piece.window.corner += (exists ? page : 0) * page_table.page_stride + in_page * piece.window.row_stride;
    piece.window.rows = {piece.window.rows.begin - first, exists ? piece.window.rows.end - first : 0};
    return piece;
  }
};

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
    return ref_at(coordinates(tensor.extents, where...));
  }

  /// The tile of a Paged input at a row of the sequence that those pages hold.
  template <class... Where>
  TILE_INLINE PagedTileRef<Format> at(Pages sequence, Where... where) const {
    static_assert(Format::paged, "only a Paged input takes Pages as its first coordinate");
    Coordinates<rank> local = coordinates(tensor.extents, 0, where...);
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
                             page_table.pages_from<PagedTileRef<Format>::at_once>(row, Format::piece_lines),
                             page_table.entry_for(row + sequence.step)};
    if (start.window.rows.end > 0) ref.window.rows.end = max(length, row) - row;
    ref.window.rows.begin = max(sequence.first, row, 0) - row;
    return ref;
  }

  /// The part [begin, end) of one dimension. Beyond it, tiles read as zero and are not written.
  TILE_INLINE Operand<Format, true> slice(int dimension, Index begin, Index end) const {
    static_assert(!Format::paged, "a Paged input cannot be sliced; Pages gives the length of its sequence");
    Operand<Format, true> part{tensor.slice(dimension, begin, end), map, origin,
                               cut_inside_lines || dimension == contiguous};
    if (part.extent(dimension) > 0) part.origin.of[dimension] += max<Index>(begin, 0);
    return part;
  }

 private:
  TILE_INLINE TileRef<Format, Clipped> ref_at(const Coordinates<rank>& local) const {
    TileRef<Format, Clipped> ref{map, local, false, tensor.window(local), cut_inside_lines};
    static_for<0, rank>([&](int d) {
      ref.corner.of[d] += origin.of[d];
      ref.is_empty |= static_cast<int>(tensor.extents[d]) == 0;
    });
    expect(!Format::aligned || ref.corner.of[contiguous] * Index{sizeof(Element)} % 16 == 0,
           "a tile of an Input or Output must start at a multiple of 16 bytes along its contiguous dimension");
    static_for<0, rank>([&](int d) {
      expect(ref.corner.of[d] == static_cast<int>(ref.corner.of[d]),
             "the coordinates of a tile of an Input or Output must fit in 32 bits");
    });
    return ref;
  }
};

template <class T>
inline constexpr bool is_tile_ref = false;
template <class Format, bool clipped, bool flipped>
inline constexpr bool is_tile_ref<TileRef<Format, clipped, flipped>> = true;
template <class Format, bool flipped>
inline constexpr bool is_tile_ref<PagedTileRef<Format, flipped>> = true;

}  // namespace detail

/// A tensor that is loaded through a Ring in tiles of Rows x Cols.
template <class T, int Rows, int Cols, Order order = row_major, int Rank = 2>
using Input = detail::Operand<detail::Format<const T, Rows, Cols, order, Rank>>;

/// A tensor that is stored in tiles of Rows x Cols.
template <class T, int Rows, int Cols, Order order = row_major, int Rank = 2>
using Output = detail::Operand<detail::Format<T, Rows, Cols, order, Rank>>;

/// An Output that is written in place whatever its alignment and strides, a little more slowly.
template <class AnOutput>
using Unaligned = detail::Operand<typename AnOutput::Format::Unaligned>;

/// An Input whose lines beyond the tensor's edge may hold anything: rows if it is row_major, else columns. Hopper then
/// skips them, where it would otherwise fill them with zeros at a quarter of the speed of a copy.
template <class AnInput>
using Unpadded = detail::Operand<typename AnInput::Format::Unpadded>;

/// An Input whose first dimension counts pages, and whose rows are those of one page: a power of two, from 16. A tile
/// is put together from the pages that a table lists, and is zero where the table names none that exists.
template <class AnInput>
using Paged = detail::Operand<typename AnInput::Format::Paged>;

/// An Input of which `Down` x `Across` neighbouring blocks of tiles() always load the same tile. Hopper then fetches
/// it once for all of them; other lowerings ignore the hint.
template <class AnInput, int Down, int Across = 1>
using Multicast = detail::Operand<typename AnInput::Format::template WithMulticast<Down, Across>>;

/// The same load, seen transposed once it is in shared memory.
template <class Format, bool clipped, bool flipped>
TILE_INLINE auto transposed(const detail::TileRef<Format, clipped, flipped>& ref) {
  static_assert(!Format::writable, "an Output cannot be transposed; store through a transposed Tensor");
  return detail::TileRef<Format, clipped, !flipped>{ref.map, ref.corner, ref.is_empty, ref.window,
                                                    ref.cut_inside_lines};
}

template <class Format, bool flipped>
TILE_INLINE auto transposed(const detail::PagedTileRef<Format, flipped>& ref) {
  return detail::PagedTileRef<Format, !flipped>{transposed<Format, true, flipped>(ref), ref.page_table, ref.row,
                                                ref.first_pages, ref.later};
}

}  // namespace tile
