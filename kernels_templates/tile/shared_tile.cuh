// Tiles in shared memory, which are the operands of products.
#pragma once

#include "tile/core/enums.cuh"
#include "tile/core/types.cuh"

namespace tile {
namespace detail {

constexpr Order flipped(Order order) { return order == row_major ? column_major : row_major; }

using SharedAddress = conditional_t<TILE_ON_GPU, u32, u8*>;

template <class T>
TILE_INLINE T& shared_as(SharedAddress address) {
#if TILE_ON_GPU
  return *static_cast<T*>(__cvta_shared_to_generic(address));
#else
  return *reinterpret_cast<T*>(address);
#endif
}

/// In bytes. A tile of under 16 lines is no operand, so its panels are as wide as TMA allows, and then not swizzled.
constexpr int panel_width(int lines, int length, int element_bytes) {
  const int bytes = length * element_bytes;
  if (lines >= 16 || bytes <= 128) return min(bytes & -bytes, 128);
  return (length <= 256 ? length : min(length & -length, 256)) * element_bytes;
}

/// `Outer` lines of `Inner` contiguous elements. They are cut into panels, each with lines of 32, 64 or 128
/// bytes whose 16-byte pieces are swizzled on a GPU: the form that TMA writes and that wgmma and ldmatrix read without
/// conflicts. A panel has room for `Pitch` lines.
template <class T, int Outer, int Inner, int Pitch = Outer>
struct SharedLayout {
  static_assert(Inner * sizeof(T) % 32 == 0, "the contiguous side of a tile of 8-bit elements is a multiple of 32");
  using Element = T;
  static constexpr int outer = Outer;
  static constexpr int inner = Inner;
  static constexpr int element_bytes = sizeof(T);
  static constexpr int line_bytes = Inner * element_bytes;
  static constexpr int width = panel_width(Outer, Inner, sizeof(T));
  static constexpr int panel_elements = width / element_bytes;
  static constexpr int panels = line_bytes / width;
  static constexpr int panel_bytes = Pitch * width;
  static constexpr int bytes = Outer * line_bytes;
  static constexpr int padded_bytes = round_up(bytes, 1024);  // the swizzle repeats every 1024 bytes

  TILE_INLINE static u32 offset(u32 line, u32 element) {
    const u32 byte = element * element_bytes;
    const u32 in_period = line + byte / width * (Pitch % 8);  // the swizzle follows the address
    const u32 swizzle = TILE_ON_GPU && width <= 128 ? in_period * width / 128 % (width / 16) * 16 : 0;
    return byte / width * panel_bytes + line * width + (byte % width ^ swizzle);
  }
};

constexpr int lines_of(int rows, int cols, Order order) { return order == row_major ? rows : cols; }

template <class T, int Rows, int Cols, Order order, int Pitch = lines_of(Rows, Cols, order)>
using SharedLayoutOf = SharedLayout<T, lines_of(Rows, Cols, order), lines_of(Rows, Cols, flipped(order)), Pitch>;

/// A tile that `may_be_short` may have fewer than 16 lines.
template <class T, int Rows, int Cols, Order order, bool may_be_short = false>
constexpr bool check_shared_shape() {
  constexpr int lines = lines_of(Rows, Cols, order);
  constexpr int length = lines_of(Rows, Cols, flipped(order));
  static_assert(is_element<T>, "an Input, Output or Scratch holds one of the element types, without const");
  static_assert(
      lines > 0 && length > 0 && length % 8 == 0 && lines <= 256 && (may_be_short || (lines | length) % 16 == 0),
      "the sides of an Input, Output or Scratch tile are multiples of 16, and only the contiguous one may "
      "exceed 256");
  constexpr int width = panel_width(lines, length, sizeof(T));
  static_assert(
      lines % 16 == 0 || !may_be_short || (lines < 16 && (width == length * sizeof(T) || lines * width % 128 == 0)),
      "an Input's tile has a multiple of 16 lines; or fewer than 16, of a power of two or a multiple of 128 bytes");
  return true;
}

}  // namespace detail

/// A read-only view of a tile in shared memory, which may be a part of one that has `Pitch` lines.
template <class BlockType, class T, int Rows, int Cols, Order TileOrder,
          int Pitch = detail::lines_of(Rows, Cols, TileOrder)>
struct SharedTile {
  using Block = BlockType;
  using Element = T;
  using SharedLayout = detail::SharedLayoutOf<T, Rows, Cols, TileOrder, Pitch>;
  static constexpr int pitch = Pitch;
  static constexpr int rows = Rows;
  static constexpr int cols = Cols;
  static constexpr Order order = TileOrder;

  detail::SharedAddress address;

  TILE_INLINE detail::SharedAddress address_of(int row, int col) const {
    return address + (order == row_major ? SharedLayout::offset(row, col) : SharedLayout::offset(col, row));
  }

  TILE_INLINE T& element(int row, int col) const { return detail::shared_as<T>(address_of(row, col)); }
};

template <class Block, class T, int Rows, int Cols, Order order, int pitch>
TILE_INLINE auto transposed(const SharedTile<Block, T, Rows, Cols, order, pitch>& tile) {
  return SharedTile<Block, T, Cols, Rows, detail::flipped(order), pitch>{tile.address};
}

/// The columns First, ..., First + Count - 1 of a shared tile, as a view.
template <int First, int Count, class Block, class T, int Rows, int Cols, Order order, int pitch>
TILE_INLINE auto columns(const SharedTile<Block, T, Rows, Cols, order, pitch>& tile) {
  static_assert(First >= 0 && Count > 0 && First + Count <= Cols, "this range is not all in the tile");
  static_assert(
      Count == Cols || (order == row_major ? (First | Count | Cols) * sizeof(T) % 128 == 0 : (First | Count) % 16 == 0),
      "a shared tile is cut at multiples of 128 bytes along its contiguous side, and of 16 across it");
  return SharedTile<Block, T, Rows, Count, order, pitch>{tile.address_of(0, First)};
}

template <int First, int Count, class Block, class T, int Rows, int Cols, Order order, int pitch>
TILE_INLINE auto slice_rows(const SharedTile<Block, T, Rows, Cols, order, pitch>& tile) {
  return transposed(columns<First, Count>(transposed(tile)));
}

namespace detail {

template <class T>
inline constexpr bool is_shared_tile = requires(const T& tile) {
  tile.address_of(0, 0);
};

}  // namespace detail
}  // namespace tile
