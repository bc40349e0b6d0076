// Written by scripts/generate from src/ops/rows/schema.toml. Do not edit.
// Softmax and the norms, along the last dimension, in f32 or for f64 in f64. Tensors may have any strides, and a result
// may be written in the place of an input. See docs/rows.md.
#pragma once

#include <optional>
#include <span>

#include "tilemint/code.hpp"
#include "tilemint/problem.hpp"

namespace tilemint {

/// The elements of a row of fp8 that share a scale.
enum class RowScales : std::uint8_t {
  none,
  row,
  block_1x128,
};

struct RmsNormOptions {
  /// [cols]
  std::optional<Tensor> weight{};
  double eps = 1e-06;
  /// Like x. Then x + residual, rounded to their type, is normalised.
  std::optional<Tensor> residual{};
  /// Gets that.
  std::optional<Tensor> sum{};
  /// Then out is of e4m3, e5m2 or i8.
  RowScales quantize = RowScales::none;
  /// Gets its f32 scales: like x, with 1 or ceil(cols / 128) columns.
  std::optional<Tensor> scales{};
  /// The factor is 1 + weight, as in Gemma. That sum is not rounded to the weight's type.
  bool zero_centered = false;
};

struct LayerNormOptions {
  /// [cols]
  std::optional<Tensor> weight{};
  /// [cols], of the weight's type.
  std::optional<Tensor> bias{};
  double eps = 1e-05;
};

/// A row with nothing above minus infinity gives NaN.
TILEMINT_API void softmax(StreamRef stream, const Tensor& x, const Tensor& out);
/// The Problem of that call, to prepare or to ask for its scratch. Pointers count only by their alignment.
TILEMINT_API Problem softmax_problem(const Tensor& x, const Tensor& out);

/// out = x / sqrt(mean(x * x) + eps) * weight
TILEMINT_API void rms_norm(StreamRef stream, const Tensor& x, const Tensor& out, const RmsNormOptions& options = {});
/// The Problem of that call, to prepare or to ask for its scratch. Pointers count only by their alignment.
TILEMINT_API Problem rms_norm_problem(const Tensor& x, const Tensor& out, const RmsNormOptions& options = {});

/// out = (x - mean(x)) / sqrt(variance(x) + eps) * weight + bias
TILEMINT_API void layer_norm(StreamRef stream, const Tensor& x, const Tensor& out,
                             const LayerNormOptions& options = {});
/// The Problem of that call, to prepare or to ask for its scratch. Pointers count only by their alignment.
TILEMINT_API Problem layer_norm_problem(const Tensor& x, const Tensor& out, const LayerNormOptions& options = {});

}  // namespace tilemint
