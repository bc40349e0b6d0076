// The plan of a kernel without products, on any GPU: neighbouring threads move neighbouring 16 bytes.
#pragma once

#include "tile/gpu/common.cuh"

namespace tile::detail {

template <class Kernel>
struct StreamingLayout {
  static constexpr Shape shape = Signature<Kernel>::shape;
  static constexpr int run = least(16 / Signature<Kernel>::narrowest_element(), shape.cols & -shape.cols);
  static constexpr int runs_in_row = shape.cols / run;
  static constexpr int col_lanes = least(power_of_two_from(runs_in_row), 32);
  static constexpr int row_lanes = 32 / col_lanes;

  // Up to eight warps share the tile, and more only when a thread would hold over 32 elements.
  static constexpr int wanted_warps = clamp(power_of_two_from(ceil_div(shape.rows * shape.cols, 32 * 32)), 8, 32);
  // Rows get the warps first, since a reduction within one warp needs no barrier.
  static constexpr int row_warps = least(wanted_warps, power_of_two_from(ceil_div(shape.rows, row_lanes)));
  static constexpr int col_warps = least(wanted_warps / row_warps, power_of_two_from(ceil_div(runs_in_row, col_lanes)));
  static constexpr int threads = 32 * row_warps * col_warps;
};

template <class Kernel, class Layout = StreamingLayout<Kernel>>
struct StreamingPlan : GpuPlan<16, Layout::threads * 16> {
  using RowAxis = Axis<Layout::row_warps, 1, Layout::row_lanes, 1, Layout::col_warps, Layout::col_lanes>;
  using ColAxis = Axis<Layout::col_warps, 1, Layout::col_lanes, Layout::run, 1, 1>;
  static constexpr int threads = Layout::threads;
  // Asked for one block, ptxas would spend registers freely. With 0 it aims for many, which hide the latency of memory.
  static constexpr int resident_blocks =
      Signature<Kernel>::resident_blocks > 1 ? Signature<Kernel>::resident_blocks : 0;
  static constexpr int shared_bytes = 16 + threads * 16;
};

}  // namespace tile::detail
