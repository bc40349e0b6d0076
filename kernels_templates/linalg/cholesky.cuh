// The Cholesky factorization of a diagonal block (LAPACK's potf2), right-looking and in registers.
#pragma once

#include "linalg/strip.cuh"

namespace tilemint::kernels {

/// rsqrtf is off by two units in the last place.
TILE_INLINE f32 inverse_root(f32 x) { return 1 / ::sqrtf(x); }
TILE_INLINE f64 inverse_root(f64 x) { return ::rsqrt(x); }

/// A block takes the lower triangle of one matrix, and each warp a Strip of it. `first` is the number of its first
/// column in the whole matrix, for the status.
template <class T>
__global__ void __launch_bounds__(256) factor_diagonal_block(Tensor<T, 3> a, int first, Tensor<i32, 1> status) {
  using Pair = Vector<T, 2>;
  __shared__ Pair diagonal_tile[32];
  __shared__ Vector<T, 64> finished[Strip<T>::tiles];
  __shared__ T pivots[leaf_order];
  __shared__ int failed;
  if (threadIdx.x == 0) failed = leaf_order;
  follow_previous_kernel();
  const auto order = static_cast<int>(a.rows());
  const int lane = lane_index();
  const int top = 16 * warp_index();
  T* const matrix = a.data + blockIdx.x * a.strides[0];
  Strip<T> x(matrix + top * a.strides[1], a.strides[1], a.strides[2],
             [&](int row) { return top + row < order ? top + row + 1 : 0; });
  const int own = x.own_col();

  TILE_NO_UNROLL
  for (int round = 0; 8 * round < order; ++round) {
    const int last = top < order ? 2 * warp_index() + 1 - round : -1;  // of the tiles that this warp still has
    if (round / 2 == warp_index())
      diagonal_tile[lane] = round % 2 == 0 ? Pair{x.at[0][0], x.at[0][1]} : Pair{x.at[0][2], x.at[0][3]};
    __syncthreads();

    // Every warp factors the diagonal tile, and solves for its own rows as it goes.
    T results[4] = {};
    T solved[8][2];
    if (last >= 0) {
      Pair diagonal = diagonal_tile[lane];
      TILE_UNROLL
      for (int j = 0; j < 8; ++j) {
        const auto in_row = [&](int row) { return shuffle(diagonal.at[j % 2], 4 * row + j / 2); };
        const T pivot = in_row(j);
        const T unscaled[] = {in_row(lane / 4), in_row(own), in_row(own + 1), x.from_column(x.at[0][j % 2], j),
                              x.from_column(x.at[0][2 + j % 2], j)};
        const T scale = inverse_root(pivot);
        if (round / 2 == warp_index() && lane == 0) pivots[8 * round + j] = pivot;
        solved[j][0] = unscaled[3] * scale;
        solved[j][1] = unscaled[4] * scale;
        TILE_UNROLL
        for (int i = 0; i < 2; ++i) {
          const T factor = -unscaled[1 + i] * scale;
          diagonal.at[i] = ::fma(unscaled[0] * scale, factor, diagonal.at[i]);
          TILE_UNROLL
          for (int side = 0; side < 2; ++side) {
            x.at[0][2 * side + i] = ::fma(solved[j][side], factor, x.at[0][2 * side + i]);
            if (own + i == j) results[2 * side + i] = solved[j][side];
          }
        }
      }
      TILE_UNROLL
      for (int side = 0; side < 2; ++side)
        reinterpret_cast<Pair*>(&finished[2 * warp_index() + side])[lane] = {results[2 * side], results[2 * side + 1]};
      x.store(results);
    }
    __syncthreads();
    x.update(results, solved, finished[round].at, last);
  }

  // The diagonal is rounded only once, so that a square has its exact root.
  if (threadIdx.x < order) {
    const T pivot = pivots[threadIdx.x];
    matrix[threadIdx.x * (a.strides[1] + a.strides[2])] = ::sqrt(pivot);
    if (!(pivot > 0 && pivot * 0 == 0)) atomicMin(&failed, static_cast<int>(threadIdx.x));
  }
  __syncthreads();
  if (threadIdx.x == 0 && failed < order && status.data[blockIdx.x] == 0) status.data[blockIdx.x] = first + failed + 1;
}

}  // namespace tilemint::kernels
