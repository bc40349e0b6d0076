// Kernel parameters that move through shared memory a whole tile at a time: the inputs and outputs of products.
#pragma once

#include "tile/shared_tile.cuh"
#include "tile/tensor.cuh"

namespace tile {
namespace detail {

struct TensorMap;

/// Everything that the type of an Input or Output fixes.
template <class T, int Rows, int Cols, Order TensorOrder, int Rank, int SharedDown = 1, int SharedAcross = 1,
          bool Aligned = true, bool Padded = true>
struct Format {
  static_assert(check_shared_shape<Plain<T>, Rows, Cols>());
  static_assert(Rank >= 2, "an Input or Output has 2 to 5 dimensions");
  static_assert(Aligned || same<T, Plain<T>>, "only an Output can be Unaligned; an unaligned Input is repacked");
  static_assert(SharedDown * SharedAcross == 1 || !same<T, Plain<T>>, "only an Input can be Multicast");
  static_assert(Padded || !same<T, Plain<T>>, "only an Input can be Unpadded");
  using Element = Plain<T>;
  using View = Tensor<T, Rank>;
  using Storage = StorageOf<Element, Rows, Cols, TensorOrder>;
  static constexpr int rows = Rows;
  static constexpr int cols = Cols;
  static constexpr int rank = Rank;
  static constexpr Order order = TensorOrder;
  static constexpr bool writable = same<T, Element>;
  static constexpr bool aligned = Aligned;
  static constexpr bool padded = Padded;
  static constexpr int shared_down = SharedDown;
  static constexpr int shared_across = SharedAcross;
  static constexpr int sharers = SharedDown * SharedAcross;

  template <int down, int across>
  using SharedBy = Format<T, Rows, Cols, TensorOrder, Rank, down, across, true, Padded>;
  using Unaligned = Format<T, Rows, Cols, TensorOrder, Rank, 1, 1, false>;
  using Unpadded = Format<T, Rows, Cols, TensorOrder, Rank, SharedDown, SharedAcross, true, false>;
};

/// One tile of an operand. `Clipped` marks a tile of a slice, whose edge the copy engine does not know.
template <class OperandFormat, bool Clipped, bool Flipped = false>
struct Place {
  using Format = OperandFormat;
  static constexpr bool clipped = Clipped;

  template <class Block>
  using Shared =
      Either<Flipped, SharedTile<Block, typename Format::Element, Format::cols, Format::rows, flipped(Format::order)>,
             SharedTile<Block, typename Format::Element, Format::rows, Format::cols, Format::order>>;

  const TensorMap* map;
  Coordinates<Format::rank> corner;  ///< In the whole tensor.
  bool absent;                       ///< The tensor has no elements.
  decltype(some<typename Format::View>().at(Position{})) window;

  /// The window with the contiguous dimension last, as Storage has it.
  TILE_INLINE auto lines() const { return Format::order == row_major ? window : transposed(window); }
};

template <class OperandFormat, bool Clipped = false>
struct Operand {
  using Format = OperandFormat;
  using Element = typename Format::Element;
  static constexpr int rank = Format::rank;

  typename Format::View tensor;
  const TensorMap* map;
  Coordinates<rank> origin;

  TILE_INLINE Index extent(int dimension) const { return tensor.extent(dimension); }
  TILE_INLINE Index rows() const { return tensor.rows(); }
  TILE_INLINE Index cols() const { return tensor.cols(); }
  TILE_INLINE Index batches() const { return tensor.batches(); }

  /// The tile at these coordinates, one for each dimension, or at a Position.
  template <class... Where>
  TILE_INLINE Place<Format, Clipped> at(Where... where) const {
    const Coordinates<rank> local = coordinates(tensor.extents, where...);
    Place<Format, Clipped> place{map, local, false, tensor.window(local)};
    unrolled<0, rank>([&](int d) {
      place.corner.of[d] += origin.of[d];
      place.absent |= static_cast<int>(tensor.extents[d]) == 0;
    });
    constexpr int contiguous = Format::order == row_major ? rank - 1 : rank - 2;
    expect(!Format::aligned || place.corner.of[contiguous] * Index{sizeof(Element)} % 16 == 0,
           "a tile of an Input or Output must start at a multiple of 16 bytes along its contiguous dimension");
    expect(local.of[rank - 1] >= 0 && local.of[rank - 2] >= 0,
           "a tile of an Input or Output cannot start at a negative row or column");
    return place;
  }

  /// The part [begin, end) of one dimension. Beyond it, tiles read as zero and are not written.
  TILE_INLINE Operand<Format, true> slice(int dimension, Index begin, Index end) const {
    Operand<Format, true> part{tensor.slice(dimension, begin, end), map, origin};
    if (part.extent(dimension) > 0) part.origin.of[dimension] += greatest<Index>(begin, 0);
    return part;
  }
};

template <class T>
inline constexpr bool is_place = false;
template <class Format, bool clipped, bool flipped>
inline constexpr bool is_place<Place<Format, clipped, flipped>> = true;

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

/// An Input of which `Down` x `Across` neighbouring blocks of tiles() always load the same tile. Hopper then fetches
/// it once for all of them; other lowerings ignore the hint.
template <class AnInput, int Down, int Across = 1>
using Multicast = detail::Operand<typename AnInput::Format::template SharedBy<Down, Across>>;

/// The same load, seen transposed once it is in shared memory.
template <class Format, bool clipped, bool flipped>
TILE_INLINE auto transposed(const detail::Place<Format, clipped, flipped>& place) {
  static_assert(!Format::writable, "an Output cannot be transposed; store through a transposed Tensor");
  return detail::Place<Format, clipped, !flipped>{place.map, place.corner, place.absent, place.window};
}

}  // namespace tile
