// Calls that change only a kernel's speed.
#pragma once

#include "tile/access.cuh"

#if TILE_ON_GPU
#include "tile/ptx/shared.cuh"
#include "tile/ptx/tma.cuh"
#endif

namespace tile {

using detail::opaque;

/// A hint that some block will soon load the kernel's tile at this window.
template <class Block, class T>
TILE_INLINE auto prefetch(Block /*block*/, [[maybe_unused]] const Window<T>& window) {
  static_assert(Block::streaming, "prefetch() is for streaming kernels; a Ring loads ahead by itself");
#if TILE_ON_GPU
  constexpr int threads = Block::Plan::threads;
  // From the second warp on: the first has other work of its own, such as a row's ragged start.
  TILE_NO_UNROLL
  for (int row = (detail::thread_index() + threads - 32) % threads; row < Block::shape.rows; row += threads) {
    const int count = detail::min(window.cols.end, Block::shape.cols) - window.cols.begin;
    if (window.col_stride == 1 && window.rows.holds(row) && count > 0)
      ptx::prefetch_bytes(&window(row, window.cols.begin), count * sizeof(T));
  }
#endif
}

/// A hint that this block will soon load a row or a column of up to 256 elements at this window, as an epilogue does.
template <int Rows, int Cols, class Block, class T>
TILE_INLINE auto prefetch_vector(Block /*block*/, [[maybe_unused]] const Window<T>& window) {
  static_assert(Rows == 1 || Cols == 1, "prefetch_vector() takes a row or a column");
#if TILE_HAS_TMA
  if constexpr (Block::computes) {
    const int own = opaque(threadIdx.x) % 32 * 8;  // each warp by itself, a sector of floats a lane
    const int row = Rows > 1 ? own : 0;
    const int col = Cols > 1 ? own : 0;
    ptx::prefetch_if(own < Rows * Cols && window.holds(row, col), &window(row, col));
  }
#endif
}

/// A hint that the launch will soon read parts of a small tensor. Each block brings 8 KiB of it into L2.
template <class Block, class T, int rank>
TILE_INLINE void prefetch_tensor(Block /*block*/, [[maybe_unused]] const Tensor<T, rank>& tensor) {
#if TILE_ON_GPU && __CUDA_ARCH__ >= 900
  if constexpr (Block::computes) {
    constexpr Index share = 8192 / sizeof(T);
    Index span = 1;
    bool is_usable = true;
    detail::static_for<0, rank>([&](int d) {
      span += (tensor.extents[d] - 1) * tensor.strides[d];
      is_usable &= (tensor.extents[d] > 0) & (tensor.strides[d] >= 0);
    });
    const Index first = blockIdx.x * share;
    if (threadIdx.x == 0 && is_usable && first < span && span <= gridDim.x * share)
      ptx::prefetch_bytes(tensor.data + first, static_cast<u32>(detail::min(span - first, share) * sizeof(T)));
  }
#endif
}

/// A hint that the next kernel will start with the contiguous bytes that `bytes_of(item)` gives, for `count` items that
/// the blocks share. A loader acts on it as soon as it has asked for its own tiles, so that memory stays busy while
/// this kernel ends.
template <class Block, class BytesOf>
TILE_INLINE void prefetch_for_next(Block /*block*/, [[maybe_unused]] u32 count, [[maybe_unused]] BytesOf bytes_of) {
#if TILE_HAS_TMA
  if constexpr (!Block::computes) {
    Block::Plan::in_issuer([&] {
      constexpr Index piece = 8192;
      TILE_NO_UNROLL
      for (u32 item = blockIdx.x; item < count; item += gridDim.x) {
        const Tensor<const u8, 1> bytes = bytes_of(item);
        TILE_NO_UNROLL
        for (Index first = 0; first < bytes.cols(); first += piece)
          ptx::prefetch_bytes(bytes.data + first, static_cast<u32>(detail::min(bytes.cols() - first, piece)));
      }
    });
  }
#endif
}

/// The same value, which is a uniform scalar. The compiler then knows so, and can keep it in a uniform register.
template <class Block, class Integer>
TILE_INLINE Integer uniform(Block /*block*/, Integer value) {
  if constexpr (Block::computes) return Block::Plan::warp_uniform(value);
  return value;
}

/// The same tensor, with the promise that its rows are dense, have exactly `cols` elements, and start at multiples of
/// 16 bytes. Loads and stores then need no code for anything else.
template <int cols, class T, int rank>
TILE_INLINE Tensor<T, rank> with_whole_rows(Tensor<T, rank> tensor) {
  constexpr Index unit = 16 / sizeof(T);
  const auto address = reinterpret_cast<u64>(tensor.data);
  bool holds = address % 16 == 0 && tensor.cols() == cols && tensor.strides[rank - 1] == 1;
  detail::static_for<0, rank - 1>([&](int d) {
    holds &= tensor.extents[d] <= 1 || tensor.strides[d] % unit == 0;
    tensor.strides[d] &= -unit;
  });
  detail::expect(holds, "with_whole_rows() was given rows of another length, or that are not dense and aligned");
  tensor.data = detail::global_at<T>(address / 16 * 16);
  tensor.extents[rank - 1] = cols;
  tensor.strides[rank - 1] = 1;
  return tensor;
}

/// False only where this thread's warpgroup has no row of an Output's tile that is stored. It may then skip that tile's
/// products, but not its loads.
template <class Block, class TileRef>
TILE_INLINE bool has_rows(Block /*block*/, [[maybe_unused]] const TileRef& ref) {
  if constexpr (Block::computes && Block::layout.across == 1 && requires {
                  requires Block::Plan::warps >
                  4;
                })
    return static_cast<int>(Block::Plan::warp() / 4 * 64) < ref.window.rows.end;
  return true;
}

/// The same for the first rows of the tiles that `block` makes.
template <class Block>
TILE_INLINE bool has_rows(Block block, int rows) {
  static_assert(!Block::streaming && Block::Signature::whole_rows, "has_rows(block, rows) needs whole_rows");
  if (Block::layout.across > 1 || Block::Signature::warpgroups == 1 || Block::Signature::shape.rows == 256) return true;
  return !Block::computes || uniform(block, u32{static_cast<int>(detail::thread_index() / 128 * 64) < rows}) != 0;
}

}  // namespace tile
