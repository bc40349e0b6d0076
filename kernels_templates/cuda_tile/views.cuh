// The tensors of the kernels in NVIDIA's CUDA Tile C++, which take only pointers and numbers.
#pragma once

#include <cuda_tile.h>

namespace tilemint::kernels {

namespace ct = cuda::tiles;

using Stride = long long;
using One = ct::integral_constant<1>;

template <int rows, int cols, class T = float>
using TileOf = ct::tile<T, ct::shape<rows, cols>>;

/// Tiles of `lines` x `length` in a tensor of four dimensions, the last of which is contiguous. It and its strides are
/// aligned to 16 bytes, which lets the compiler use TMA.
template <int lines, int length, class T>
__tile__ auto in_tiles(T* data, int outer, int inner, int rows, int cols, Stride of_outer, Stride of_inner,
                       Stride of_row) {
  constexpr int unit = 16 / sizeof(T);
  const ct::extents strides{ct::assume_divisible<unit>(of_outer), ct::assume_divisible<unit>(of_inner),
                            ct::assume_divisible<unit>(of_row), One{}};
  const ct::tensor_span span{ct::assume_aligned<16>(data),
                             ct::layout_strided_mapping{ct::extents{outer, inner, rows, cols}, strides}};
  return ct::partition_view{span, ct::shape<1, 1, lines, length>{}};
}

/// What lies beyond the tensor is zero.
template <int lines, int length, class View>
__tile__ auto load_tile(const View& view, int outer, int inner, int row, int col) {
  return ct::reshape(view.load_masked(outer, inner, row, col), ct::shape<lines, length>{});
}

template <int lines, int length, class View, class Values>
__tile__ void store_tile(const View& view, Values values, int outer, int inner, int row, int col) {
  view.store_masked(ct::reshape(values, ct::shape<1, 1, lines, length>{}), outer, inner, row, col);
}

}  // namespace tilemint::kernels
