// LAPACK's `info`, for each matrix of a batch.
#pragma once

#include "threads/collectives.cuh"

namespace tilemint::kernels {

/// A block takes a matrix, and gives the number of that zero, counted from 1.
template <class T>
__global__ void __launch_bounds__(256) find_zero_on_diagonal(Tensor<const T, 3> a, Tensor<i32, 1> status) {
  __shared__ int first;
  if (threadIdx.x == 0) first = detail::highest<int>();
  __syncthreads();
  follow_previous_kernel();
  const T* const matrix = a.data + blockIdx.x * a.strides[0];
  int own = detail::highest<int>();
#pragma unroll 8
  for (Index j = threadIdx.x; j < a.rows(); j += 256)
    own = matrix[j * (a.strides[1] + a.strides[2])] == 0 ? detail::min(own, static_cast<int>(j)) : own;
  if (own < a.rows()) atomicMin(&first, own);
  __syncthreads();
  if (threadIdx.x == 0 && first < a.rows()) status.data[blockIdx.x] = first + 1;
}

/// The statuses are kept dense in scratch, since the caller's may have any strides, or be left out.
__global__ void __launch_bounds__(128) report_statuses(Tensor<const i32, 1> status, Tensor<i32, 3> info) {
  follow_previous_kernel();
  const Index matrix = Index{blockIdx.x} * 128 + threadIdx.x;
  if (matrix < status.cols()) info.data[matrix * info.strides[0]] = status.data[matrix];
}

}  // namespace tilemint::kernels
