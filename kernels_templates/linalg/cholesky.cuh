// The Cholesky factorization of a diagonal block (LAPACK's potf2), right-looking and in registers.
#pragma once

#include "linalg/config.cuh"
#include "threads/collectives.cuh"

namespace tilemint::kernels {

/// rsqrtf is off by two units in the last place.
TILE_INLINE f32 inverse_root(f32 x) { return 1 / ::sqrtf(x); }
TILE_INLINE f64 inverse_root(f64 x) { return ::rsqrt(x); }

/// A block takes the lower triangle of one matrix, whose elements are dealt out cyclically to 16 x 16 threads. `first`
/// is the number of its first column in the whole matrix, for the status.
template <class T>
__global__ void __launch_bounds__(256) factor_diagonal_block(Tensor<T, 3> a, int first, Tensor<i32, 1> status) {
  constexpr int tiles = leaf_order / 16;
  __shared__ T columns[2][leaf_order];
  __shared__ T pivots[leaf_order];
  __shared__ int failed;
  if (threadIdx.x == 0) failed = leaf_order;
  follow_previous_kernel();
  const auto order = static_cast<int>(a.rows());
  const bool is_column_major = a.strides[1] < a.strides[2];
  const int row = static_cast<int>(is_column_major ? threadIdx.x % 16 : threadIdx.x / 16);
  const int col = static_cast<int>(is_column_major ? threadIdx.x / 16 : threadIdx.x % 16);
  T* const corner = a.data + (blockIdx.x * a.strides[0] + row * a.strides[1] + col * a.strides[2]);
  T own[tiles][tiles] = {};
  const auto each_element = [&](auto f) {
    meta::static_for<0, tiles * tiles>([&](int number) {
      const int i = number / tiles;
      const int k = number % tiles;
      if (k <= i && 16 * i + row < order && (k < i || col <= row))
        f(own[i][k], corner[16 * (i * a.strides[1] + k * a.strides[2])], 16 * i + row, 16 * k + col);
    });
  };
  each_element([](T& held, const T& element, int /*row*/, int /*col*/) { held = element; });

  // A column stays as it was when its turn came, and is scaled again when it is stored.
  TILE_UNROLL
  for (int tile = 0; tile < tiles; ++tile) {
    TILE_NO_UNROLL
    for (int j = 0; j < detail::min(order - 16 * tile, 16); ++j) {
      T* const column = columns[j % 2];
      if (col == j) {
        TILE_UNROLL
        for (int i = tile; i < tiles; ++i) column[16 * i + row] = own[i][tile];
      }
      __syncthreads();
      const T pivot = column[16 * tile + j];
      const T scale = inverse_root(pivot);
      if (threadIdx.x == 0) pivots[16 * tile + j] = pivot;
      T of_rows[tiles];
      TILE_UNROLL
      for (int i = tile; i < tiles; ++i) of_rows[i] = column[16 * i + row] * scale;
      TILE_UNROLL
      for (int k = tile; k < tiles; ++k) {
        const T of_col = column[16 * k + col] * scale;
        TILE_UNROLL
        for (int i = k; i < tiles; ++i) {
          if (k > tile || col > j) own[i][k] = ::fma(-of_rows[i], of_col, own[i][k]);
        }
      }
    }
  }
  __syncthreads();

  T* const scales = columns[0];
  if (threadIdx.x < order) {
    const T pivot = pivots[threadIdx.x];
    scales[threadIdx.x] = inverse_root(pivot);
    pivots[threadIdx.x] = ::sqrt(pivot);
    if (!(pivot > 0 && pivot * 0 == 0)) atomicMin(&failed, static_cast<int>(threadIdx.x));
  }
  __syncthreads();
  each_element([&](const T& held, T& element, int i, int k) { element = i == k ? pivots[k] : held * scales[k]; });
  if (threadIdx.x == 0 && failed < order && status.data[blockIdx.x] == 0) status.data[blockIdx.x] = first + failed + 1;
}

}  // namespace tilemint::kernels
