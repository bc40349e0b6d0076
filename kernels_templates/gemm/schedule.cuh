// Which tiles of the output a block computes, for each Schedule.
#pragma once

#include "gemm/operands.cuh"

namespace tilemint::kernels {

using Indices = Tensor<const i32, 1>;

/// The parameters that a Schedule adds to the kernel.
template <Schedule schedule, class Offset = meta::conditional_t<schedule == Schedule::long_groups, i64, i32>>
using ArgumentsOf = meta::conditional_t<
    schedule == Schedule::groups || schedule == Schedule::long_groups, List<Tensor<const Offset, 1>, bool>,
    meta::conditional_t<
        schedule == Schedule::routed, List<Indices, Indices, Indices, Tensor<const u8>>,
        meta::conditional_t<schedule == Schedule::listed, List<Indices, Indices>,
                            meta::conditional_t<schedule == Schedule::counted, List<Indices, Index, Index>, List<>>>>>;

constexpr bool is_grouped(Layout layout) {
  return layout.schedule != Schedule::all && layout.schedule != Schedule::counted;
}

/// Calls f(position, tile of c) for each of this block's tiles.
template <Layout layout, class C, class F>
TILE_INLINE void for_each_tile(auto block, const C& c, F f) {
  for (const Position at : tiles(block, c)) f(at, c.at(at));
}

template <Layout layout, class C, class F>
TILE_INLINE void for_each_tile(auto block, const C& c, F f, const Indices& count, Index below, Index above) {
  const Index batches = count.cols() > 0 ? tile::min<Index>(c.batches(), count(0)) : c.batches();
  for (const Position at : tiles(block, c.rows(), c.cols(), batches)) {
    if (Band{below, above}.is_near(at.row, at.col)) f(at, c.at(at));
  }
}

/// Likewise for grouped GEMM. The groups are of rows, or of columns in a swapped kernel.
template <Layout layout, class C, class F, class Offset>
TILE_INLINE void for_each_tile(auto block, const C& c, F f, const Tensor<const Offset, 1>& offsets, bool zero_outside) {
  // A tile also loads lines of the next group, but its results for them are not stored.
  for (const auto [at, end] : grouped_tiles<layout.swapped>(block, offsets, c.rows(), c.cols()))
    f(at, c.slice(layout.swapped ? 2 : 1, 0, end).at(at));
  if (zero_outside) zero_outside_groups(block, layout.swapped ? transposed(tensor_of(c)[0]) : tensor_of(c)[0], offsets);
}

template <Layout layout, class C, class F>
TILE_INLINE void for_each_tile(auto block, const C& c, F f, const Indices& offsets, const Indices& matrices) {
  const auto of_matrix = [&](Position at, const auto& tile) { f(Position{matrices(at.batch), at.row, at.col}, tile); };
  for_each_tile<layout>(block, c, of_matrix, offsets, false);
}

/// `next` has the bytes of each matrix of the product that follows, or none. About as many as memory delivers between
/// the two kernels are prefetched.
template <Layout layout, class C, class F>
TILE_INLINE void for_each_tile(auto block, const C& c, F f, const Indices& offsets, const Indices& matrices,
                               const Indices& /*tokens*/, const Tensor<const u8>& next) {
  for_each_tile<layout>(block, c, f, offsets, matrices);
  constexpr Index share = 96 << 10;
  const auto shares = static_cast<u32>(ceil_div(next.cols(), share));
  prefetch_for_next(block, static_cast<u32>(tile::min<Index>(128, shares * matrices.cols())), [&](u32 item) {
    const u32 group = item / shares;
    const Index first = item % shares * share;
    const Index count = offsets(group + 1) > offsets(group) ? share : 0;
    return next[matrices(group)].slice(0, first, tile::min(first + count, next.cols()));
  });
}

/// Gives a function from k to the tile of the activations that starts at this row, of which `count` rows are wanted.
template <class A>
TILE_INLINE auto row_tiles(const A& a, Index batch, Index row, int /*count*/, const auto&... /*schedule*/) {
  return [&a, batch, row](Index k) { return a.at(Position{batch, row, k}); };
}

template <class A>
TILE_INLINE auto row_tiles(const A& a, Index /*batch*/, Index row, int count, const Indices& /*offsets*/,
                           const Indices& /*matrices*/, const Indices& tokens, const Tensor<const u8>& /*next*/) {
  const auto rows = a.at([&](int i) { return row_coordinates(0, i < count ? tokens(row + i) : -1); }, 0);
  return [&a, rows](Index k) { return a.at(rows, k); };
}

/// Grouped GEMM may be asked to zero the rows that are in no group.
template <class T, class... Others>
TILE_INLINE void zero_outside(auto /*block*/, const T& /*tensor*/, const Others&... /*schedule*/) {}

template <class T, class Offset>
TILE_INLINE void zero_outside(auto block, const T& tensor, const Tensor<const Offset, 1>& offsets,
                              const bool& is_asked) {
  if (is_asked) zero_outside_groups(block, tensor[0], offsets);
}

}  // namespace tilemint::kernels
