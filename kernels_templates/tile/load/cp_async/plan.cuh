// How a kernel is laid out on sm_80 and later: every warp both copies and computes.
#pragma once

#include "tile/gpu/common.cuh"

namespace tile::lowering {

using namespace detail;

/// Warps down and across. Each warp reads its rows of the left operand and its columns of the right one, so the
/// squarest share reads the least shared memory. For FMAs a column counts more: neighbouring lanes read the same rows,
/// which shared memory serves at twice the rate. And FMAs need only 8 warps on a multiprocessor, so several blocks
/// have 4.
constexpr Shape arrange_warps(Shape tile, bool whole_rows, bool uses_fma, int resident_blocks) {
  Shape best{tile.rows == 256 ? 8 : tile.rows / 16, 1};
  const int warps = tile.rows >= 128 && tile.cols >= 64 && (!uses_fma || resident_blocks == 1) ? 8 : 4;
  const auto reads = [&](Shape grid) { return tile.rows * grid.cols + (uses_fma ? 3 : 1) * tile.cols * grid.rows; };
  for (int across = 2; across <= 4 && !whole_rows; across *= 2) {
    const Shape grid{warps / across, across};
    if (tile.rows % (16 * grid.rows) == 0 && tile.cols % (16 * across) == 0 && reads(grid) < reads(best)) best = grid;
  }
  return best;
}

template <class Kernel>
struct Plan : GpuPlan<16, 3072 - 16> {
  using Signature = detail::Signature<Kernel>;
  static constexpr Shape warps = Signature::warps > 0
                                     ? Shape{Signature::warps, 1}
                                     : arrange_warps(Signature::shape, Signature::whole_rows,
                                                     Signature::has_f32_operand_ring, Signature::resident_blocks);
  static constexpr int threads = 32 * warps.rows * warps.cols;
  using RowAxis = FragmentRows<warps.rows, warps.cols>;
  using ColAxis = FragmentCols<warps.cols, 2>;
  static constexpr int resident_blocks = Signature::resident_blocks;
  static constexpr int stages = Signature::stages_within(shared_budget(resident_blocks) - resources_offset, 4);
  static constexpr int shared_bytes = resources_offset + Signature::shared_bytes(stages);
};

}  // namespace tile::lowering
