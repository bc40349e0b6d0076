// Reduces rows of one length. Long ones are cut into pieces, whose results a second kernel joins.
#pragma once

#include "threads/operators.cuh"

namespace tilemint::kernels {

struct ReduceTiling {
  int lanes;  ///< Of a warp, for one row.
  int warps;  ///< For one row: 1, or all 8.
  int run;    ///< Elements in a load. Unless it is 1, rows are dense and aligned to that.
  int steps;  ///< Loads of one row that a thread has under way together.
  int rows;   ///< Likewise, rows.
};

/// With several pieces, `partials` gets a row of Values for each row.
template <class Op, ReduceTiling tiling, class... Extras>
__global__ void __launch_bounds__(256)
    reduce_rows(Tensor<const typename Op::Element> x, Tensor<typename Op::Result> out, void* partials, u32 pieces,
                Index piece_length, typename Op::TermKind /*unused*/, Extras... extras) {
  using Value = typename Op::Value;
  using Run = Vector<typename Op::Element, tiling.run>;
  constexpr int teams = 256 / (tiling.lanes * tiling.warps);
  constexpr int span = tiling.lanes * tiling.run * tiling.steps;
  follow_previous_kernel();

  const u32 piece = pieces == 1 ? 0 : blockIdx.x % pieces;
  const Index first_row =
      Index{pieces == 1 ? blockIdx.x : blockIdx.x / pieces} * (teams * tiling.rows) + threadIdx.x / (256 / teams);
  // Where the order is free the warps take turns, so that a block reads one stretch of memory at a time.
  constexpr int turns = Op::commutes ? tiling.warps : 1;
  constexpr int shares = tiling.warps / turns;
  const int turn = warp_index() % turns;
  const Index share = piece_length / shares;
  const Index begin = detail::min(piece * piece_length + warp_index() % shares * share, x.cols());
  const Index end = detail::min(begin + share, x.cols());
  const Index end_of_runs = end - (end - begin) % tiling.run;
  const Index stride = tiling.run > 1 ? 1 : x.strides[1];
  const auto row_at = [&](int r) { return x.data + detail::min(first_row + r * teams, x.rows() - 1) * x.strides[0]; };
  const auto col_of = [](int step) {
    return static_cast<int>(step * tiling.lanes + threadIdx.x % tiling.lanes) * tiling.run;
  };

  Value totals[tiling.rows];
  TILE_UNROLL
  for (Value& total : totals) total = Op::identity();
  TILE_NO_UNROLL
  for (Index first = begin + turn * span; first < end_of_runs; first += turns * span) {
    const auto left = static_cast<int>(detail::min<Index>(end_of_runs - first, span));
    conditional_t<(sizeof(Run) > 8), Vector<u32, 4>, Run> loaded[tiling.rows][tiling.steps] = {};
    TILE_UNROLL
    for (int i = 0; i < tiling.rows * tiling.steps; ++i) {
      auto& run = loaded[i / tiling.steps][i % tiling.steps];
      const int col = col_of(i % tiling.steps);
      if (col < left)
        run = *reinterpret_cast<decltype(+&run)>(const_cast<typename Op::Element*>(row_at(i / tiling.steps)) +
                                                 (first + col) * stride);
    }
    TILE_UNROLL
    for (int i = 0; i < tiling.rows * tiling.steps; ++i) {
      const auto run = bit_cast<Run>(loaded[i / tiling.steps][i % tiling.steps]);
      const int col = col_of(i % tiling.steps);
      Value value = Op::take(run.at[0], first + col, extras...);
      TILE_UNROLL
      for (int v = 1; v < tiling.run; ++v) value = Op::combine(value, Op::take(run.at[v], first + col + v, extras...));
      if (col >= left) value = Op::identity();
      if constexpr (!Op::commutes) value = fold_lanes<Op, tiling.lanes>(value);
      totals[i / tiling.steps] = Op::combine(totals[i / tiling.steps], value);
    }
  }

  TILE_UNROLL
  for (int r = 0; r < tiling.rows; ++r) {
    Value total = Op::commutes ? fold_lanes<Op, tiling.lanes>(totals[r]) : totals[r];
    TILE_NO_UNROLL
    for (Index col = end_of_runs + turn; col < end; col += turns)
      total = Op::combine(total, Op::take(row_at(r)[col], col, extras...));
    if constexpr (tiling.warps > 1) total = fold_warps<Op>(total);
    const Index row = first_row + r * teams;
    if (threadIdx.x % (256 / teams) != 0 || row >= x.rows()) continue;
    if (pieces > 1) {
      static_cast<Value*>(partials)[row * pieces + piece] = total;
    } else {
      out.data[row * out.strides[0]] = Op::finish(total, 0, x.cols() == 0);
    }
  }
}

/// A block for each row.
template <class Op>
__global__ void __launch_bounds__(1024) join_pieces(const void* partials, u32 pieces, Tensor<typename Op::Result> out) {
  follow_previous_kernel();
  const auto* const own = static_cast<const typename Op::Value*>(partials) + Index{blockIdx.x} * pieces;
  const auto total = fold_warps<Op>(fold_lanes<Op>(fold_share<Op>(own, pieces, threadIdx.x, blockDim.x)));
  if (threadIdx.x == 0) out.data[blockIdx.x * out.strides[0]] = Op::finish(total, 0, false);
}

}  // namespace tilemint::kernels
