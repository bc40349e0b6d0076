// Which tiles of the output a block computes, for each Schedule.
#pragma once

#include "gemm/operands.cuh"

namespace tilemint::kernels {

/// The parameters that a Schedule adds to the kernel.
template <Schedule schedule, class Offset = meta::conditional_t<schedule == Schedule::long_groups, i64, i32>>
using ArgumentsOf =
    meta::conditional_t<schedule == Schedule::groups || schedule == Schedule::long_groups,
                        List<Tensor<const Offset, 1>, bool>,
                        meta::conditional_t<schedule == Schedule::counted, List<Tensor<const i32, 1>>, List<>>>;

constexpr bool is_grouped(Layout layout) {
  return layout.schedule == Schedule::groups || layout.schedule == Schedule::long_groups;
}

/// Calls f(position, tile of c) for each of this block's tiles. A `count` may limit the matrices.
template <Layout layout, class C, class F, class... Count>
TILE_INLINE void for_each_tile(auto block, const C& c, F f, const Count&... count) {
  Index batches = c.batches();
  ((batches = tile::min<Index>(batches, count(0))), ...);
  for (const Position at : tiles(block, c.rows(), c.cols(), batches)) f(at, c.at(at));
}

/// Likewise for grouped GEMM. The groups are of rows, or of columns in a swapped kernel.
template <Layout layout, class C, class F, class Offset>
TILE_INLINE void for_each_tile(auto block, const C& c, F f, const Tensor<const Offset, 1>& offsets, bool zero_outside) {
  // A tile also loads lines of the next group, but its results for them are not stored.
  for (const auto [at, end] : grouped_tiles<layout.swapped>(block, offsets, c.rows(), c.cols()))
    f(at, c.slice(layout.swapped ? 2 : 1, 0, end).at(at));
  if (zero_outside) zero_outside_groups(block, layout.swapped ? transposed(tensor_of(c)[0]) : tensor_of(c)[0], offsets);
}

}  // namespace tilemint::kernels
