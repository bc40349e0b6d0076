// Forward substitution with a small triangle, for many right-hand sides. It inverts no block, so it is backward stable.
#pragma once

#include "linalg/strip.cuh"

namespace tilemint::kernels {

/// A lower triangle in shared memory, as row-major tiles of 8 x 8. Those of a column follow one another.
template <class T>
struct SharedTriangle {
  static constexpr int tiles = leaf_order / 8;

  T* data;

  TILE_INLINE T* tile(int down, int across) const { return data + (across * (2 * tiles - 1 - across) / 2 + down) * 64; }

  /// Starts the copies. What lies beyond the order or above the diagonal stays unset.
  TILE_INLINE void load(const T* from, Index row_stride, Index col_stride, int order) const {
    const bool is_column_major = detail::max(row_stride, -row_stride) < detail::max(col_stride, -col_stride);
    const auto row = static_cast<int>(is_column_major ? threadIdx.x % 8 : threadIdx.x / 8 % 8);
    const auto col = static_cast<int>(is_column_major ? threadIdx.x / 8 % 8 : threadIdx.x % 8);
    TILE_NO_UNROLL
    for (auto down = static_cast<int>(threadIdx.x / 64); 8 * down + row < order; down += 2) {
      const T* element = from + ((8 * down + row) * row_stride + col * col_stride);
      const int count = col <= row ? down + 1 : down;
      TILE_UNROLL
      for (int across = 0; across < tiles; ++across, element += 8 * col_stride) {
        if (across < count) copy_element_async(tile(down, across) + 8 * row + col, element);
      }
    }
    ptx::copy_commit();
  }
};

/// Solves l x = b in place, for a lower triangle. An upper one comes with negative strides. Its diagonal is ones with
/// `is_unit`, or else the reciprocals of `inverse_diagonal` if that is there.
/// The rows of a Strip are right-hand sides.
template <class T>
__global__ void __launch_bounds__(128)
    substitute(Tensor<const T, 3> l, Tensor<T, 3> b, bool is_unit, Tensor<const T> inverse_diagonal) {
  constexpr T boost = sizeof(T) == 8 ? 0x1p64 : 0x1p32;
  __shared__ T inverses[leaf_order];
  __shared__ T boosts[leaf_order];
  follow_previous_kernel();
  const auto order = static_cast<int>(l.rows());
  const auto across = static_cast<u32>(ceil_div(b.cols(), sides_in_block));
  const Index batch = blockIdx.x / across;
  const T* const triangle = l.data + batch * l.strides[0];
  const SharedTriangle<T> shared{dynamic_shared<T>()};
  shared.load(triangle, l.strides[1], l.strides[2], order);

  const Index first_col = Index{blockIdx.x % across} * sides_in_block + warp_index() * 16;
  Strip<T> x(b.data + (batch * b.strides[0] + first_col * b.strides[2]), b.strides[2], b.strides[1],
             [&](int side) { return first_col + side < b.cols() ? order : 0; });

  // The reciprocal of a subnormal number would overflow, so such a number is scaled first.
  bool is_subnormal = false;
  if (const Index j = threadIdx.x; j >= order || is_unit) {
    inverses[j] = 1;
  } else if (inverse_diagonal.cols() > 0) {
    inverses[j] = inverse_diagonal.data[batch * inverse_diagonal.strides[0] + j * inverse_diagonal.strides[1]];
  } else {
    const T diagonal = triangle[j * (l.strides[1] + l.strides[2])];
    is_subnormal = ::fabs(diagonal) < (sizeof(T) == 8 ? 0x1p-1022 : 0x1p-126);
    inverses[j] = 1 / (is_subnormal ? diagonal * boost : diagonal);
  }
  boosts[threadIdx.x] = is_subnormal ? boost : 1;
  ptx::copy_wait<0>();
  __syncthreads();
  if (first_col >= b.cols()) return;

  const int own = x.own_col();
  const int rounds = ceil_div(order, 8);
  TILE_NO_UNROLL
  for (int round = 0; round < rounds; ++round) {
    const T* const factors = shared.tile(round, round);
    const auto diagonal = *reinterpret_cast<const Vector<T, 16>*>(factors + 8 * own);
    const auto solution = [&](int e) {
      return x.at[0][e] * inverses[8 * round + own + e % 2] * boosts[8 * round + own + e % 2];
    };
    T solved[8][2];
    TILE_UNROLL
    for (int j = 0; j < 8; ++j) {
      TILE_UNROLL
      for (int side = 0; side < 2; ++side) solved[j][side] = x.from_column(solution(2 * side + j % 2), j);
      TILE_UNROLL
      for (int e = 0; e < 4; ++e) {
        if (own + e % 2 > j) x.at[0][e] = ::fma(-diagonal.at[e % 2 * 8 + j], solved[j][e / 2], x.at[0][e]);
      }
    }
    const T results[] = {solution(0), solution(1), solution(2), solution(3)};
    x.store(results);
    x.update(results, solved, factors, rounds - 1 - round);
  }
}

}  // namespace tilemint::kernels
