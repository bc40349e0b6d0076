// The end of a mixture of experts: each token's rows, weighted, and added in the order of its choices.
#pragma once

#include "fault.cuh"
#include "moe/config.cuh"
#include "threads/collectives.cuh"
#include "tile/tile.cuh"

namespace tilemint::kernels {

using namespace tile;

/// `at_once` rows are in flight together. With `is_dense`, the rows of out and of the residual are whole, aligned
/// vectors.
template <class T, class Out, int at_once>
__global__ void __launch_bounds__(combining_threads)
    combine_experts(Tensor<const T> results,  // [rows, hidden], aligned and padded to whole vectors
                    const i32* rows,          // [tokens, top_k]; -1 for an expert that is elsewhere
                    const f32* weights,       // [tokens, top_k]
                    i32 top_k,
                    Tensor<const Out> residual,  // or empty
                    Tensor<Out> out, bool is_dense) {
  const auto across = static_cast<u32>(ceil_div(out.cols(), 8 * combining_threads));
  const Index token = blockIdx.x / across;
  const Index col = 8 * (blockIdx.x % across * combining_threads + threadIdx.x);
  lead_next_kernel();
  float sums[8] = {};
  // Each lane reads one choice. Under expert parallelism most are elsewhere, and then cost nothing more.
  for (int first = 0; first < top_k; first += 32) {
    const bool is_choice = first + lane_index() < top_k;
    const int place = is_choice ? rows[token * top_k + first + lane_index()] : -1;
    const float weight = is_choice ? weights[token * top_k + first + lane_index()] : 0;
    // The routing marks an expert that does not exist by its weight, and gives it no row.
    if (__ballot_sync(~0U, weight != weight) != 0) {  // NOLINT(misc-redundant-expression)
      TILE_UNROLL
      for (float& sum : sums) sum = not_a_number;
    }
    for (u32 left = __ballot_sync(~0U, place >= 0); left != 0;) {
      const int count = __popc(left);
      float factors[at_once];
      Vector<T, 8> loaded[at_once];
      TILE_UNROLL
      for (int j = 0; j < at_once; ++j) {
        if (j >= count) break;
        const int lane = __ffs(static_cast<int>(left)) - 1;
        left &= left - 1;
        factors[j] = shuffle(weight, lane);
        const T* const row = results.data + shuffle(place, lane) * results.strides[0];
        loaded[j] = *reinterpret_cast<const Vector<T, 8>*>(row + (col < out.cols() ? col : 0));
      }
      TILE_UNROLL
      for (int j = 0; j < at_once; ++j) {
        if (j >= count) break;
        TILE_UNROLL
        for (int i = 0; i < 8; ++i) sums[i] += factors[j] * loaded[j].at[i];
      }
    }
  }
  if (col >= out.cols()) return;

  constexpr int run = 16 / sizeof(Out);
  const Out* const added =
      residual.cols() > 0 ? residual.data + token * residual.strides[0] + col * residual.strides[1] : nullptr;
  Out* const to = out.data + token * out.strides[0] + col * out.strides[1];
  if (is_dense) {
    TILE_UNROLL
    for (int part = 0; part < 8 / run; ++part) {
      auto values = added != nullptr ? reinterpret_cast<const Vector<Out, run>*>(added)[part] : Vector<Out, run>{};
      TILE_UNROLL
      for (int i = 0; i < run; ++i) values.at[i] = Out(sums[part * run + i] + values.at[i]);
      reinterpret_cast<Vector<Out, run>*>(to)[part] = values;
    }
    return;
  }
  TILE_UNROLL
  for (int i = 0; i < 8; ++i) {
    if (col + i < out.cols())
      to[i * out.strides[1]] = Out(sums[i] + (added != nullptr ? float{added[i * residual.strides[1]]} : 0));
  }
}

}  // namespace tilemint::kernels
