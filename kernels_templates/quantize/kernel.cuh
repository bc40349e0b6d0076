// Absmax quantization: turns floats into fp8 or int8 values and their scales, and back.
#pragma once

#include "quantize/scales.cuh"

namespace tilemint::kernels {

/// Per-row (per-token) scales; or those of 1x128 and MX blocks, given as rows. If it `loops`, what of a row lies beyond
/// the tile is read twice.
template <class T, class Q, class Scale, int rows, int cols, bool loops>
struct quantize_rows {
  static constexpr Shape shape{rows, cols};
  static constexpr int warps = rows * cols / 1024;

  static void run(auto block, Tensor<const T, 3> x, Tensor<Q, 3> out, Tensor<Scale, 3> scales) {
    const Steps rest = steps(cols, loops ? x.cols() : 0, cols);
    for (const Position at : tiles(block, x.rows(), 1, x.batches())) {
      const auto values = load(block, x.at(at));
      auto amax = row_max(abs(values));
      for (const Index col : rest) amax = max(amax, row_max(abs(load(block, x.at(at.batch, at.row, col)))));
      const auto scale = scale_for<Q, Scale>(amax);
      store(scales.at(at), scale);
      store_quantized(out.at(at), values, scale);
      for (const Index col : rest)
        store_quantized(out.at(at.batch, at.row, col), load(block, x.at(at.batch, at.row, col)), scale);
    }
  }
};

/// A scale for each block of 128 x 128.
template <class T, class Q>
struct quantize_blocks {
  static constexpr Shape shape{128, 128};

  static void run(auto block, Tensor<const T, 3> x, Tensor<Q, 3> out, Tensor<f32, 3> scales) {
    for (const Position at : tiles(block, x)) {
      const auto values = load(block, x.at(at));
      const auto scale = scale_for<Q, f32>(col_max(row_max(abs(values))));
      store(scales.at(at.batch, at.row / 128, at.col / 128), scale);
      store_quantized(out.at(at), values, scale);
    }
  }
};

/// A scale that many blocks share takes three passes.
enum class Pass : int { clear, measure, apply };

/// Per-column (per-channel) scales, or else per-tensor ones. Matrices may share theirs through a stride of 0.
/// The scales come as bits, whose order is that of their values.
template <class T, class Q, bool by_column>
struct quantize_in_passes {
  static constexpr Shape shape{32, 256};
  static constexpr int width = by_column ? shape.cols : 1;

  static void run(auto block, Tensor<const T, 3> x, Tensor<Q, 3> out, Tensor<u32, 3> scales, int pass) {
    if (Pass{pass} == Pass::clear) {
      const auto smallest = bits_of(scale_for<Q, f32>(zeros<f32, 1, width>(block)));
      for (const Position at : tiles(block, scales)) store(scales.at(at), smallest);
      return;
    }
    for (const Position at : tiles(block, x)) {
      const auto values = load(block, x.at(at));
      const Window<u32> own = scales.at(at.batch, 0, by_column ? at.col : 0);
      if (Pass{pass} == Pass::apply) {
        const auto as_float = [](u32 bits) { return bit_cast<f32>(bits); };
        store_quantized(out.at(at), values, map(as_float, load<1, width>(block, own, 0x3F800000)));
      } else if constexpr (by_column) {
        atomic_max(own, bits_of(scale_for<Q, f32>(col_max(abs(values)))));
      } else {
        atomic_max(own, bits_of(scale_for<Q, f32>(col_max(row_max(abs(values))))));
      }
    }
  }

  TILE_INLINE static auto bits_of(const auto& floats) {
    return map([](f32 value) { return bit_cast<u32>(value); }, floats);
  }
};

/// Multiplies MXFP8 by its scales. A bf16 holds each such product exactly, unless it is beyond that type's range.
template <class Q, int rank>
struct dequantize_mx {
  static constexpr Shape shape{32, 256};
  static constexpr int longest_run = 8;

  static void run(auto block, Tensor<const Q, rank> x, Tensor<const tile::e8m0, rank> scales,
                  Tensor<tile::bf16, rank> out) {
    for (const Position at : tiles(block, out)) {
      const auto values = load(block, x.at(at));
      const Window<const tile::e8m0> own = scales.at(Position{at.batch, at.row, at.col / 32});
      const auto scale_of = [&](Q /*first*/, int row, int run) -> f32 {
        return own.holds(row, run / 4) ? own(row, run / 4) : tile::e8m0{};
      };
      // A thread loads one scale for each of its runs, and not for each element.
      const auto halved = [](const auto& whole) { return deinterleave(whole).even; };
      const auto doubled = [](const auto& half) { return interleave(half, half); };
      store(out.at(at), values * doubled(doubled(doubled(map(scale_of, halved(halved(halved(values))))))));
    }
  }
};

}  // namespace tilemint::kernels
