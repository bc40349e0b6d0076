// rms_norm that writes fp8 with its scales, for the product that follows it.
#pragma once

#include "quantize/scales.cuh"
#include "rows/math.cuh"

namespace tilemint::kernels {

/// A block takes a row, as a tile of `height` blocks of 128. What lies beyond that tile is read twice. With `by_row`
/// there is one scale, and otherwise one for each block. With `adds`, see rms_norm.
template <class T, class Q, class Weight, int height, bool by_row, bool adds, bool zero_centered = false>
struct rms_norm_quantized {
  static constexpr Shape shape{height, 128};
  static constexpr int warps = meta::clamp(height / 4, 1, 16);
  static constexpr int longest_run = 8;

  /// A row as a matrix of 128 columns, from block `first` on. A last block that is not whole is a matrix of its own.
  template <class Element>
  TILE_INLINE static Window<Element> blocks_of(const Tensor<Element, 1>& row, Index first) {
    const Index rest = row.cols() - 128 * first;
    const Tensor<Element> blocks{row.data + (rest > 0 ? 128 * first * row.strides[0] : 0),
                                 {tile::max<Index>(rest / 128, rest > 0 ? 1 : 0), tile::min<Index>(rest, 128)},
                                 {128 * row.strides[0], row.strides[0]}};
    return blocks.at(0, 0);
  }

  static void run(auto block, Tensor<Q, 3> out, Tensor<const T, 3> x, Tensor<f32, 3> scales,
                  Tensor<const Weight, 1> weight, f32 epsilon, Tensor<const T, 3> residual, Tensor<T, 3> sum) {
    const Index whole = x.cols() / 128;
    const Index later = ceil_div(whole, height) + (x.cols() % 128 == 0 ? 0 : 1);
    const auto start_of = [&](Index tile) { return tile::min(tile * height, whole); };
    for (const Index item : items(block, x.extent(0) * x.rows())) {
      const auto own = [&](const auto& tensor) {
        return tensor[static_cast<u32>(item) / static_cast<u32>(x.rows())]
                     [static_cast<u32>(item) % static_cast<u32>(x.rows())];
      };
      const auto read = [&](Index first) {
        auto input = load(block, blocks_of(own(x), first));
        if constexpr (adds) input += load(block, blocks_of(own(residual), first));
        return input;
      };
      const auto weigh = [&](const auto& input, Index first) {
        return input * gain_of<zero_centered, Weight>(load(block, blocks_of(weight, first), Weight(1.0F)));
      };
      const auto held = read(0);
      const auto weighted = weigh(held, 0);
      auto squares = row_sum(held * held);
      auto amax = row_max(abs(weighted));
      for (Index tile = 1; tile < later; ++tile) {
        const auto input = read(start_of(tile));
        squares += row_sum(input * input);
        amax = max(amax, row_max(abs(weigh(input, start_of(tile)))));
      }
      const auto factor = rsqrt(col_sum(squares) / static_cast<float>(x.cols()) + epsilon);
      const auto finish = [&](const auto& input, const auto& values, Index first) {
        const auto scale = [&] {
          if constexpr (by_row) {
            return scale_for<Q, f32>(col_max(amax) * factor);
          } else {
            return scale_for<Q, f32>(row_max(abs(values)) * factor);
          }
        }();
        if (adds && sum.cols() > 0) store(blocks_of(own(sum), first), input);
        store(transposed(own(scales).slice(0, 0, by_row || first == whole ? whole + 1 : whole).at(by_row ? 0 : first)),
              scale);
        store_quantized(blocks_of(own(out), first), values * factor, scale);
      };
      finish(held, weighted, 0);
      for (Index tile = 1; tile < later; ++tile) {
        const auto input = read(start_of(tile));
        finish(input, weigh(input, start_of(tile)), start_of(tile));
      }
    }
  }
};

}  // namespace tilemint::kernels
