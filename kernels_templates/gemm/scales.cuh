// Reads the block scales of each step of a GEMM. The tensor cores may be waiting while an address is made, so each
// takes few instructions, of 32 bits: the library sees to it that the strides fit.
#pragma once

#include "gemm/config.cuh"
#include "tile/tile.cuh"

namespace tilemint::kernels {

using namespace tile;

/// One instruction, which the compiler would otherwise rearrange into several.
template <class Scale>
TILE_INLINE const Scale* advanced(const Scale* address, int count, int bytes) {
#if TILE_ON_GPU
  asm("mad.wide.s32 %0, %1, %2, %0;" : "+l"(address) : "r"(count), "r"(bytes));
  __builtin_assume(__isGlobal(address));
  return address;
#else
  return address + Index{count} * bytes / Index{sizeof(Scale)};
#endif
}

/// The scales of one line.
template <class Scale>
struct ScaleLine {
  const Scale* start;
  int step_stride;

  TILE_INLINE const Scale* at(Index k) const {
    return advanced(start, static_cast<int>(static_cast<u32>(k) / 128), step_stride);
  }
};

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
  TILE_INLINE Scale at(const Scale* start, Index k) const { return *ScaleLine<Scale>{start, step_stride}.at(k); }

  /// The most scales that so many lines have in a step, and the line of one of them.
  static constexpr int distinct(int lines) { return ceil_div(lines - 1, lines_per_scale) + 1; }
  TILE_INLINE ScaleLine<Scale> distinct_line(int number, int lines) const {
    return {start_of(detail::min(number * lines_per_scale, lines - 1)), step_stride};
  }
};

/// A scale is read one step before its use, which is too late if each step has it in another sector, as column-major
/// scales do. So on Hopper the threads share out a tile's lines, and bring such scales of a later step into L1. This
/// gives the function of k that does so. Scales that are neighbours along k are left alone: there it costs time.
template <class Block, class OfRows, class OfCols, int rights>
TILE_INLINE auto scale_prefetcher([[maybe_unused]] const Steps& k_steps, [[maybe_unused]] const OfRows& of_rows,
                                  [[maybe_unused]] const OfCols (&of_cols)[rights]) {
#if TILE_ON_GPU && TILE_HOPPER && !defined(TILE_PORTABLE)
  if constexpr (Block::computes) {
    constexpr int distance = 8;
    constexpr int down = OfRows::distinct(Block::shape.rows);
    constexpr int across = OfCols::distinct(Block::shape.cols);
    // Where there are more lines than threads, the last ones go without.
    const int number = detail::opaque(threadIdx.x);
    auto line = of_rows.distinct_line(number, Block::shape.rows);
    detail::static_for<0, rights>([&](int i) {
      const int own = number - down - i * across;
      const auto other = of_cols[i].distinct_line(detail::max(own, 0), Block::shape.cols);
      const auto* const start = detail::opaque(other.start);
      line = {own < 0 ? line.start : start, own < 0 ? line.step_stride : other.step_stride};
    });
    line.step_stride = detail::opaque(number < down + rights * across ? line.step_stride : 0);
    const auto prefetch = [](const auto& from, Index k) { ptx::prefetch_if(from.step_stride >= 32, from.at(k)); };
    detail::static_for<1, distance>([&](int step) { prefetch(line, k_steps[step]); });
    line.start = detail::opaque(line.at(distance * k_steps.stride));
    return [=](Index k) { prefetch(line, k); };
  } else
#endif
    return [](Index /*k*/) {};
}

/// Gives a function from k to the Scales of a tile, whose right operands lie side by side.
/// The few addresses of rows and of blocks are kept in registers; those of single columns would not fit.
template <Layout layout, class Block, class Left, class... Rights>
TILE_INLINE auto block_scales(Block /*block*/, Position at, const Steps& k_steps, const Left& left,
                              const Rights&... rights) {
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
  const auto prefetch_after = scale_prefetcher<Block>(k_steps, of_rows, of_cols);
  const auto rows_at = [=](Index k) {
    const auto scales = map([&](const Scale* start) { return of_rows.at(start, k); }, starts);
    prefetch_after(k);
    return scales;
  };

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
