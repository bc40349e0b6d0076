// The thread layout of a register tile: which thread holds which elements.
//
// A thread owns the product of a set of rows and a set of columns. Each set follows an Axis that does not depend on the
// tile's size, so tiles of one layout agree, and broadcasting needs no data movement.
#pragma once

#include "tile/core/types.cuh"

namespace tile::detail {

TILE_INLINE u32 thread_index() {
#if TILE_ON_GPU
  return threadIdx.x;
#else
  return 0;
#endif
}

/// What a tile's type says of its layout. It is the same on every lowering, which makes the two Axes from it.
struct ThreadLayout {
  int across;  ///< Warpgroups that stand side by side. With 1, they divide the rows.
  int groups;  ///< Then each has so many groups of four lanes' runs in turn.
  int run;     ///< The neighbouring columns that a thread holds.

  constexpr bool operator==(const ThreadLayout&) const = default;
};

/// A coordinate's digits, from the most significant: repeat, warp, Outer, lane, Inner.
/// The strides say how far apart, in the block's own numbering, neighbouring warps and lanes are.
template <int Warps, int Outer, int Lanes, int Inner, int WarpStride, int LaneStride>
struct Axis {
  static constexpr int warps = Warps;
  static constexpr int outer = Outer;
  static constexpr int lanes = Lanes;
  static constexpr int inner = Inner;
  static constexpr int lane_stride = LaneStride;
  static constexpr int per_repeat = Outer * Inner;
  static constexpr int warp_span = Outer * Lanes * Inner;
  static constexpr int span = Warps * warp_span;
  template <int run>
  using WithRun = Axis<Warps, Outer, Lanes, (TILE_ON_GPU ? run : 1), WarpStride, LaneStride>;

  TILE_INLINE static int lane() { return static_cast<int>(thread_index() % 32 / LaneStride % Lanes); }
  TILE_INLINE static int warp() { return static_cast<int>(thread_index() / 32 / WarpStride % Warps); }
  TILE_INLINE static int first() { return warp() * warp_span + lane() * Inner; }
  TILE_INLINE static constexpr int offset(int i) {
    return i / per_repeat * span + i % per_repeat / Inner * (Lanes * Inner) + i % Inner;
  }
};

/// The rows and columns of a tensor-core accumulator.
template <int warps, int warp_stride>
using FragmentRows = Axis<warps, 2, 8, 1, warp_stride, 4>;
template <int warps, int outer>
using FragmentCols = Axis<warps, outer, 4, 2, 1, 1>;

/// One side of a tile on an Axis. Every thread has a copy of a side of 1; other sides are padded to whole repeats.
template <class AnAxis, int Extent>
struct Side {
  using Axis = AnAxis;
  static constexpr bool padded = Extent > 1 && Extent % Axis::span != 0;
  static constexpr int count = Extent == 1 ? 1 : ceil_div(Extent, Axis::span) * Axis::per_repeat;
  /// How many of a thread's elements are neighbours, and so can move as one.
  static constexpr int run = Extent % Axis::inner == 0 ? Axis::inner : 1;

  TILE_INLINE static int first() { return Extent == 1 ? 0 : Axis::first(); }
  TILE_INLINE static int coordinate(int i) { return first() + Axis::offset(i); }
  TILE_INLINE static bool exists(int i) { return !padded || coordinate(i) < Extent; }
  /// Exactly one thread owns each element, and does its side effects.
  TILE_INLINE static bool owns(int i) { return Extent == 1 ? Axis::first() == 0 : exists(i); }
};

}  // namespace tile::detail
