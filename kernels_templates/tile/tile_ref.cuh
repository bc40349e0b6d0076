// Where a tile of an Input or Output lies in global memory.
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

/// How the rows of a tile lie in its tensor.
enum class Addressing { dense, paged, gathered };

/// What a kernel may promise about an Input, as bits.
struct Promise {
  static constexpr int constant = 1, read_once = 2, whole_panels = 4;
};

/// Everything that the type of an Input or Output fixes.
template <class T, int Rows, int Cols, Order TensorOrder, int Rank, int MulticastDown = 1, int MulticastAcross = 1,
          bool Aligned = true, bool Padded = true, Addressing RowAddressing = Addressing::dense,
          class InShared = remove_cvref_t<T>, int Promises = 0>
struct Format {
  static constexpr Addressing addressing = RowAddressing;
  static constexpr bool paged = addressing == Addressing::paged;
  static constexpr bool gathered = addressing == Addressing::gathered;
  static_assert(check_shared_shape < remove_cvref_t<T>, Rows, Cols, TensorOrder,
                RowAddressing == Addressing::dense && !is_same_v < T, remove_cvref_t < T >>> ());
  static_assert(Rank >= 2, "an Input or Output has 2 to 5 dimensions");
  static_assert(Aligned || is_same_v<T, remove_cvref_t<T>>,
                "only an Output can be Unaligned; an unaligned Input is repacked");
  static_assert(MulticastDown * MulticastAcross == 1 || !is_same_v<T, remove_cvref_t<T>>,
                "only an Input can be Multicast");
  static_assert(Padded || !is_same_v<T, remove_cvref_t<T>>, "only an Input can be Unpadded");
  static_assert(!gathered || (!is_same_v<T, remove_cvref_t<T>> && TensorOrder == row_major &&
                              MulticastDown * MulticastAcross == 1),
                "only a row_major Input can be Gathered, and it cannot also be Multicast");
  static_assert(!gathered || !is_same_v<T, const tf32>, "a Gathered input cannot be of tf32, since only TMA rounds it");
  static_assert(!paged || (!is_same_v<T, remove_cvref_t<T>> && TensorOrder == row_major && Rank >= 3 &&
                           MulticastDown * MulticastAcross == 1),
                "only a row_major Input of at least 3 dimensions can be Paged, and it cannot also be Multicast");
  using Element = remove_cvref_t<T>;
  using View = Tensor<T, Rank>;
  using SharedElement = InShared;
  using SharedLayout = SharedLayoutOf<InShared, Rows, Cols, TensorOrder>;
  static constexpr bool widens = !is_same_v<Element, InShared>;
  static_assert(!widens || (is_fp8<Element> && is_half<InShared>), "Gathered converts only from fp8 to bf16 or f16");
  static constexpr int rows = Rows;
  static constexpr int cols = Cols;
  static constexpr int rank = Rank;
  static constexpr Order order = TensorOrder;
  static constexpr bool writable = is_same_v<T, Element>;
  static constexpr bool aligned = Aligned;
  static constexpr bool padded = Padded;
  static constexpr bool is_constant = (Promises & Promise::constant) != 0;
  static constexpr bool is_read_once = (Promises & Promise::read_once) != 0;
  static constexpr bool has_whole_panels = (Promises & Promise::whole_panels) != 0;
  static_assert(!writable || Promises == 0, "only an Input can be Constant, ReadOnce or InOneCopy");
  static_assert(!has_whole_panels ||
                    (Rank == 2 && Padded && addressing == Addressing::dense && SharedLayout::outer >= 16 &&
                     MulticastDown * MulticastAcross == 1 && SharedLayout::width == 128),
                "InOneCopy takes an Input of 2 dimensions, with at least 16 lines of a multiple of 128 bytes, that is "
                "not Multicast, Unpadded, Paged or Gathered");
  static constexpr int multicast_down = MulticastDown;
  static constexpr int multicast_across = MulticastAcross;
  static constexpr int multicast_size = MulticastDown * MulticastAcross;
  /// The lines of a tile that are neighbours in the tensor.
  static constexpr int piece_lines = paged ? 16 : SharedLayout::outer;
  /// Hopper has a second tensor map, for the lines before the edge.
  static constexpr bool stops_at_edge = !Padded && addressing == Addressing::dense;

  template <int down, int across>
  using WithMulticast =
      Format<T, Rows, Cols, TensorOrder, Rank, down, across, true, Padded, addressing, InShared, Promises>;
  using Unaligned = Format<T, Rows, Cols, TensorOrder, Rank, 1, 1, false>;
  using Unpadded = Format<T, Rows, Cols, TensorOrder, Rank, MulticastDown, MulticastAcross, true, false, addressing,
                          InShared, Promises>;
  template <Addressing other, class To = InShared>
  using WithAddressing =
      Format<T, Rows, Cols, TensorOrder, Rank, MulticastDown, MulticastAcross, true, Padded, other, To, Promises>;
  template <int more>
  using WithPromises = Format<T, Rows, Cols, TensorOrder, Rank, MulticastDown, MulticastAcross, true, Padded,
                              addressing, InShared, Promises | more>;
};

/// Where one tile of an operand lies in global memory. `Clipped` marks a tile of a slice, whose edge TMA does not know.
template <class OperandFormat, bool Clipped, bool Transposed = false>
struct TileRef {
  using Format = OperandFormat;
  static constexpr bool clipped = Clipped;

  template <class Block>
  using Shared = conditional_t<
      Transposed, SharedTile<Block, typename Format::SharedElement, Format::cols, Format::rows, flipped(Format::order)>,
      SharedTile<Block, typename Format::SharedElement, Format::rows, Format::cols, Format::order>>;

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
  /// With TMA, each lane of a loader's warp looks one up.
  static constexpr int at_once = !TILE_HAS_TMA && Format::rows <= 64 && Format::cols <= 128 ? Format::rows / height : 1;
  TILE_INLINE static u32 first_looked_up() {
    return TILE_HAS_TMA ? min<u32>(thread_index() % 32 * height, Format::rows - height) : 0;
  }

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

/// A tile of a Gathered input. Each of four warps copies a quarter of its rows, and each lane finds some of those.
template <class Format, bool Transposed = false>
struct GatheredTileRef : TileRef<Format, false, Transposed> {
  static constexpr int rows_of_warp = TILE_ON_GPU ? Format::rows / 4 : Format::rows;
  static constexpr int found = TILE_ON_GPU ? ceil_div(Format::rows, 4 * 32) : Format::rows;

  /// Where each of this thread's rows starts; null if it is outside the tensor.
  struct Starts {
    const typename Format::Element* at[found];
  } starts;

  TILE_INLINE static int row(int i) {
    if constexpr (!TILE_ON_GPU) return i;
    return thread_index() / 32 % 4 * rows_of_warp + min<int>(32 * i + thread_index() % 32, rows_of_warp - 1);
  }

  /// On the host.
  template <class F>
  void each_piece(F f) const {
    f(*this, 0);
  }
};

template <class T>
inline constexpr bool is_tile_ref = false;
template <class Format, bool clipped, bool flipped>
inline constexpr bool is_tile_ref<TileRef<Format, clipped, flipped>> = true;
template <class Format, bool flipped>
inline constexpr bool is_tile_ref<PagedTileRef<Format, flipped>> = true;
template <class Format, bool flipped>
inline constexpr bool is_tile_ref<GatheredTileRef<Format, flipped>> = true;

}  // namespace detail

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

template <class Format, bool flipped>
TILE_INLINE auto transposed(const detail::GatheredTileRef<Format, flipped>& ref) {
  detail::GatheredTileRef<Format, !flipped> other{transposed<Format, false, flipped>(ref), {}};
  memcpy(&other.starts, &ref.starts, sizeof ref.starts);
  return other;
}

}  // namespace tile
