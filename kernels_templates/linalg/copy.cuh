// The passes over a whole matrix that come before and after a factorization.
#pragma once

#include "linalg/config.cuh"
#include "threads/collectives.cuh"

namespace tilemint::kernels {

/// A block takes a tile of 64 x 64, through shared memory so that both tensors may have either order. An absent source
/// counts as zeros, and the source may be the destination. With a `status`, it reports elements that are not finite.
template <class T>
__global__ void __launch_bounds__(256, __CUDA_ARCH__ >= 1000 ? 1 : 0)  // there, ptxas would spill to fit more blocks
    copy_matrix(Tensor<const T, 3> from, Tensor<T, 3> to, int which, Tensor<i32, 1> status) {
  __shared__ T tile[64][65];
  follow_previous_kernel();
  const auto part = static_cast<MatrixPart>(which);
  const auto across = static_cast<u32>(ceil_div(to.cols(), 64));
  const auto down = static_cast<u32>(ceil_div(to.rows(), 64));
  const Index batch = blockIdx.x / (across * down);
  const Index top = Index{blockIdx.x / across % down} * 64;
  const Index left = Index{blockIdx.x % across} * 64;
  const auto each_element = [&](const auto& tensor, auto f) {
    const bool is_column_major = tensor.strides[1] < tensor.strides[2];
    TILE_UNROLL
    for (u32 i = 0; i < 16; ++i) {
      const u32 fast = threadIdx.x % 64;
      const u32 slow = threadIdx.x / 64 + 4 * i;
      const u32 row = is_column_major ? fast : slow;
      const u32 col = is_column_major ? slow : fast;
      f(i, tile[row][col], top + row, left + col,
        tensor.data + (batch * tensor.strides[0] + (top + row) * tensor.strides[1] + (left + col) * tensor.strides[2]));
    }
  };
  const auto is_inside = [&](Index row, Index col) { return row < to.rows() && col < to.cols(); };
  const auto is_taken = [&](Index row, Index col) {
    return part == MatrixPart::all || col < row || (col == row && part != MatrixPart::unit_lower);
  };
  const bool is_in_place = from.data == to.data;
  if (left > top && part == MatrixPart::lower_only) return;

  if (from.cols() > 0 && (!is_in_place || status.cols() > 0)) {
    T loaded[16];
    each_element(from, [&](u32 i, T& /*slot*/, Index row, Index col, const T* address) {
      loaded[i] = is_inside(row, col) && is_taken(row, col) ? *address : 0;
    });
    bool is_finite = true;
    each_element(from, [&](u32 i, T& slot, Index /*row*/, Index /*col*/, const T* /*address*/) {
      slot = loaded[i];
      is_finite &= loaded[i] * 0 == 0;
    });
    if (!is_finite && status.cols() > 0) status.data[batch] = status_not_finite;
    __syncthreads();
  }
  each_element(to, [&](u32 /*i*/, T& slot, Index row, Index col, T* address) {
    if (!is_inside(row, col)) return;
    if (!is_taken(row, col)) {
      if (part != MatrixPart::lower_only) *address = row == col ? 1 : 0;
    } else if (!is_in_place) {
      *address = from.cols() > 0 ? slot : 0;
    }
  });
}

/// Of square matrices. A block swaps a tile of 32 x 32 with its mirror image.
template <class T>
__global__ void __launch_bounds__(256) transpose_in_place(Tensor<T, 3> a) {
  __shared__ T tiles[2][32][33];
  follow_previous_kernel();
  const auto across = static_cast<u32>(ceil_div(a.cols(), 32));
  const Index corner[] = {Index{blockIdx.x / across % across} * 32, Index{blockIdx.x % across} * 32};
  if (corner[1] > corner[0]) return;
  T* const matrix = a.data + blockIdx.x / (across * across) * a.strides[0];
  const auto each_element = [&](auto f) {
    meta::static_for<0, 8>([&](int i) {
      const int row = warp_index() + i / 2 * 8;
      const Index down = corner[i % 2] + row;
      const Index right = corner[1 - i % 2] + lane_index();
      if (down < a.cols() && right < a.cols()) f(i, row, matrix[down * a.strides[1] + right * a.strides[2]]);
    });
  };
  T loaded[8];
  each_element([&](int i, int /*row*/, const T& element) { loaded[i] = element; });
  each_element([&](int i, int row, const T& /*element*/) { tiles[i % 2][row][lane_index()] = loaded[i]; });
  __syncthreads();
  each_element([&](int i, int row, T& element) { element = tiles[1 - i % 2][lane_index()][row]; });
}

}  // namespace tilemint::kernels
