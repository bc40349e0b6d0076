// What the kernels of a sort and the library agree on. The library includes this header too.
#pragma once

namespace tilemint::kernels {

/// What moves along with each key.
enum class Carry : unsigned char { nothing, positions, values };

/// A radix sort takes a byte in each pass.
inline constexpr int radix = 256;

/// How a block takes a tile in a pass of the radix sort.
struct SweepTiling {
  int threads;  ///< At least `radix`.
  int items;
  int resident;   ///< Blocks on a multiprocessor.
  int look_back;  ///< The earlier tiles whose states are read at once.

  [[nodiscard]] constexpr int size() const { return threads * items; }
  /// Each warp's counters, the bins' places in the output, and the tile. `item_bytes` are a key's and its payload's.
  [[nodiscard]] constexpr int shared_bytes(int item_bytes) const {
    return threads / 32 * radix * 4 + radix * 8 + size() * item_bytes;
  }
  bool operator==(const SweepTiling&) const = default;
};

/// Of a position within a block of the merge sort.
inline constexpr int position_bits = 14;

/// Of what the merge sort compares: the start of an element's segment if there are offsets, its key and its position.
constexpr int composite_bytes(int key_bytes, bool by_offsets) {
  const int bits = 8 * key_bytes + (by_offsets ? 2 : 1) * position_bits;
  return bits <= 32 ? 4 : bits <= 64 ? 8 : 16;
}

/// With offsets, the elements are cut into windows of this size. A segment that is no longer is merge-sorted by the
/// block of the window in which it starts. A longer one holds a window's start for each of its tiles in the radix sort.
inline constexpr int window_size = 2048;

/// The segment that holds a window's first element.
struct SegmentAtWindow {
  long long begin;
  long long end;
  long long next_offset;  ///< The number of the offset at `end`.
};

}  // namespace tilemint::kernels
