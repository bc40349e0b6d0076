// The first step of the Ozaki scheme II: the norms from which the operands are scaled to integers. docs/f64.md derives
// the bounds. Each operand comes as a matrix whose columns are k, so b comes transposed.
#pragma once

#include "emulation/state.cuh"
#include "threads/collectives.cuh"

namespace tilemint::kernels {

/// A block takes four rows.
template <class T>
__global__ void __launch_bounds__(256) measure_rows(Tensor<const T> x, void* scales, void* emulation) {
  __shared__ f64 sums[2][256];
  __shared__ int lowest[256];
  follow_previous_kernel();
  // A warp reads whole sectors, whichever dimension is contiguous.
  const Index row = Index{blockIdx.x} * 4 + threadIdx.x % 4;
  const T* const from = x.data + tile::min(row, x.rows() - 1) * x.strides[0];
  f64 norm1 = 0;
  f64 squares = 0;
  int low = 4096;  // the exponent of the lowest bit that is set
  _Pragma("unroll 8") for (Index k = threadIdx.x / 4; k < x.cols(); k += 64) {
    const f64 value = from[k * x.strides[1]];
    const auto bits = bit_cast<i64>(value);
    norm1 += ::fabs(value);
    squares = ::fma(value, value, squares);
    if (value != 0) low = tile::min(low, static_cast<int>(bits >> 52 & 0x7FF) - 1076 + __ffsll(bits | 1LL << 52));
  }

  // A tree reduction, down to one thread for each row.
  for (u32 half = 128; half >= 4; half /= 2) {
    if (threadIdx.x < 2 * half) {
      sums[0][threadIdx.x] = norm1;
      sums[1][threadIdx.x] = squares;
      lowest[threadIdx.x] = low;
    }
    __syncthreads();
    if (threadIdx.x < half) {
      norm1 += sums[0][threadIdx.x + half];
      squares += sums[1][threadIdx.x + half];
      low = tile::min(low, lowest[threadIdx.x + half]);
    }
  }
  if (threadIdx.x >= 4 || row >= x.rows()) return;

  Emulation& state = *static_cast<Emulation*>(emulation);
  RowScale own{};
  if (squares >= 0x1p-800 && squares <= 0x1p800) {
    own = {16.0 * static_cast<f64>(x.cols()) / norm1, ::ilogb(::sqrt(squares) * (1 + 0x1p-20)) + 1};
    atomicMax(&state.exact_bits, own.exponent - low);
    atomicMax(&state.max_norm_ratio, bit_cast<int>(static_cast<f32>(::scalbn(1 / norm1, own.exponent))));
  } else if (norm1 != 0) {
    atomicMax(&state.exact_bits, 1 << 30);
  }
  static_cast<RowScale*>(scales)[row] = own;
}

}  // namespace tilemint::kernels
