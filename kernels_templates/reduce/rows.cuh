// Reduces rows of one length. Long ones are split into parts, whose partial results a second kernel reduces.
#pragma once

#include "reduce/operators.cuh"

namespace tilemint::kernels {

/// With several parts, the results go to `partials`, [rows, parts] Values.
template <class Op, ReduceTiling tiling, class... Extras>
__global__ void __launch_bounds__(256)
    reduce_rows(Tensor<const typename Op::Element> x, Tensor<typename Op::Result> out, void* partials, u32 parts,
                Index part_length, typename Op::TermKind /*unused*/, Extras... extras) {
  using Value = typename Op::Value;
  using Elements = Vector<typename Op::Element, tiling.vector>;
  constexpr int groups = 256 / (tiling.lanes * tiling.warps);  // of threads that share a row
  constexpr int span = tiling.lanes * tiling.vector * tiling.loads;
  follow_previous_kernel();

  const u32 part = parts == 1 ? 0 : blockIdx.x % parts;
  const Index first_row =
      Index{parts == 1 ? blockIdx.x : blockIdx.x / parts} * (groups * tiling.rows) + threadIdx.x / (256 / groups);
  // If the operator is commutative the warps are striped over the part, so that a block reads one range of memory at a
  // time. Otherwise each has a contiguous chunk.
  constexpr int stripes = Op::commutative ? tiling.warps : 1;
  constexpr int chunks = tiling.warps / stripes;
  const int stripe = warp_index() % stripes;
  const Index chunk = part_length / chunks;
  const Index begin = detail::min(part * part_length + warp_index() % chunks * chunk, x.cols());
  const Index end = detail::min(begin + chunk, x.cols());
  const Index tail = end - (end - begin) % tiling.vector;
  const Index stride = tiling.vector > 1 ? 1 : x.strides[1];
  const auto row_at = [&](int r) { return x.data + detail::min(first_row + r * groups, x.rows() - 1) * x.strides[0]; };
  const auto col_of = [](int load) {
    return static_cast<int>(load * tiling.lanes + threadIdx.x % tiling.lanes) * tiling.vector;
  };

  // Each thread accumulates its vectors. All the loads of a round are issued before any is used.
  Value totals[tiling.rows];
  TILE_UNROLL
  for (Value& total : totals) total = Op::identity();
  TILE_NO_UNROLL
  for (Index first = begin + stripe * span; first < tail; first += stripes * span) {
    const auto left = static_cast<int>(detail::min<Index>(tail - first, span));
    conditional_t<(sizeof(Elements) > 8), Vector<u32, 4>, Elements> loaded[tiling.rows][tiling.loads] = {};
    TILE_UNROLL
    for (int i = 0; i < tiling.rows * tiling.loads; ++i) {
      auto& to = loaded[i / tiling.loads][i % tiling.loads];
      const int col = col_of(i % tiling.loads);
      if (col < left)
        to = *reinterpret_cast<decltype(+&to)>(const_cast<typename Op::Element*>(row_at(i / tiling.loads)) +
                                               (first + col) * stride);
    }
    TILE_UNROLL
    for (int i = 0; i < tiling.rows * tiling.loads; ++i) {
      const auto elements = bit_cast<Elements>(loaded[i / tiling.loads][i % tiling.loads]);
      const int col = col_of(i % tiling.loads);
      Value value = Op::transform(elements.at[0], first + col, extras...);
      TILE_UNROLL
      for (int v = 1; v < tiling.vector; ++v)
        value = Op::combine(value, Op::transform(elements.at[v], first + col + v, extras...));
      if (col >= left) value = Op::identity();
      if constexpr (!Op::commutative) value = warp_reduce<Op, tiling.lanes>(value);
      totals[i / tiling.loads] = Op::combine(totals[i / tiling.loads], value);
    }
  }

  // Then come the other lanes, the tail that is less than a vector, and the other warps.
  TILE_UNROLL
  for (int r = 0; r < tiling.rows; ++r) {
    Value total = Op::commutative ? warp_reduce<Op, tiling.lanes>(totals[r]) : totals[r];
    TILE_NO_UNROLL
    for (Index col = tail + stripe; col < end; col += stripes)
      total = Op::combine(total, Op::transform(row_at(r)[col], col, extras...));
    if constexpr (tiling.warps > 1) total = reduce_across_warps<Op>(total);
    const Index row = first_row + r * groups;
    if (threadIdx.x % (256 / groups) != 0 || row >= x.rows()) continue;
    if (parts > 1) {
      static_cast<Value*>(partials)[row * parts + part] = total;
    } else {
      out.data[row * out.strides[0]] = Op::finalize(total, 0, x.cols() == 0);
    }
  }
}

/// A block for each row.
template <class Op>
__global__ void __launch_bounds__(1024)
    reduce_partials(const void* partials, u32 parts, Tensor<typename Op::Result> out) {
  follow_previous_kernel();
  const auto* const row = static_cast<const typename Op::Value*>(partials) + Index{blockIdx.x} * parts;
  const auto total = reduce_across_warps<Op>(warp_reduce<Op>(thread_reduce<Op>(row, parts, threadIdx.x, blockDim.x)));
  if (threadIdx.x == 0) out.data[blockIdx.x * out.strides[0]] = Op::finalize(total, 0, false);
}

}  // namespace tilemint::kernels
