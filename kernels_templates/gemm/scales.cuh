// Reads the block scales of each step of a GEMM. The tensor cores may be waiting while an address is made, so each
// takes few instructions, of 32 bits: the library sees to it that the strides fit.
#pragma once

#include "gemm/config.cuh"
#include "tile/tile.cuh"

namespace tilemint::kernels {

using namespace tile;

/// The scales of a tile's lines, which are its rows or its columns. The tensor is [batch, lines, steps].
template <int lines_per_scale, class Scale>
struct ScaleReader {
  const Scale* data;
  int line_stride;
  int step_stride;
  u32 first;
  u32 last;

  template <int rank>
  TILE_INLINE ScaleReader(const Tensor<const Scale, rank>& scales, Index batch, Index first_line)
      : data(scales.data + scales.at(Position{batch, 0, 0}).corner),
        line_stride(static_cast<int>(scales.strides[rank - 2]) * int{sizeof(Scale)}),
        step_stride(static_cast<int>(scales.strides[rank - 1]) * int{sizeof(Scale)}),
        first(static_cast<u32>(first_line)),
        last(static_cast<u32>(scales.rows()) - 1) {}

  TILE_INLINE const Scale* start_of(int line) const {
    return advanced(data, static_cast<int>(detail::min((first + line) / lines_per_scale, last)), line_stride);
  }
  TILE_INLINE Scale at(const Scale* start, Index k) const {
    return *advanced(start, static_cast<int>(static_cast<u32>(k) / 128), step_stride);
  }

 private:
  /// One instruction, which the compiler would otherwise rearrange into several.
  TILE_INLINE static const Scale* advanced(const Scale* address, int count, int bytes) {
#if TILE_ON_GPU
    asm("mad.wide.s32 %0, %1, %2, %0;" : "+l"(address) : "r"(count), "r"(bytes));
    __builtin_assume(__isGlobal(address));
    return address;
#else
    return address + Index{count} * bytes / Index{sizeof(Scale)};
#endif
  }
};

/// Gives a function from k to the Scales of a tile, whose right operands lie side by side.
/// The few addresses of rows and of blocks are kept in registers; those of single columns would not fit.
template <Layout layout, class Block, class Left, class... Rights>
TILE_INLINE auto block_scales(Block /*block*/, Position at, const Left& left, const Rights&... rights) {
  constexpr int cols = Block::shape.cols;
  constexpr int rows_per_scale = layout.scaling == Scaling::blocks && layout.swapped ? 128 : 1;
  constexpr int cols_per_scale = layout.scaling == Scaling::blocks && !layout.swapped ? 128 : 1;
  using Scale = typename Left::Element;
  using Starts = Tile<Block, const Scale*, Block::shape.rows, 1>;
  using Cols = Tile<Block, Scale, 1, cols * sizeof...(Rights)>;
  using Side = typename Cols::ColSide;
  const ScaleReader<rows_per_scale, Scale> of_rows(left, at.batch, at.row);
  const ScaleReader<cols_per_scale, Scale> of_cols[] = {{transposed(rights), at.batch, at.col}...};
  const auto starts = detail::generate<Starts>(
      [&](int i, int /*j*/) { return detail::opaque(of_rows.start_of(Starts::RowSide::coordinate(i))); });
  const auto rows_at = [=](Index k) { return map([&](const Scale* start) { return of_rows.at(start, k); }, starts); };

  constexpr int alike = detail::min(cols & -cols, cols_per_scale);  // so many columns are sure to have the same scale
  if constexpr (alike > 1 && alike % Side::Axis::span == 0) {
    constexpr int count = Cols::cols / alike;
    const Scale* blocks[count];
    detail::static_for<0, count>(
        [&](int i) { blocks[i] = detail::opaque(of_cols[i * alike / cols].start_of(i * alike % cols)); });
    return [=](Index k) {
      ColumnBlocks<alike, count> factors;
      detail::static_for<0, count>([&](int i) { factors.of[i] = of_cols[i * alike / cols].at(blocks[i], k); });
      return Scales{rows_at(k), factors};
    };
  } else {
    return [=](Index k) {
      const auto of_column = [&](int /*i*/, int j) {
        const auto& reader = of_cols[detail::min<int>(Side::Axis::offset(j) / cols, sizeof...(Rights) - 1)];
        return reader.at(reader.start_of(Side::Axis::offset(j) % cols + Side::first()), k);
      };
      return Scales{rows_at(k), detail::generate<Cols>(of_column)};
    };
  }
}

}  // namespace tilemint::kernels
