// Written by scripts/generate from src/ops/quantize/schema.toml. Do not edit.
// Makes the 8-bit inputs of a product.
#pragma once

#include <optional>
#include <span>

#include "tilemint/code.hpp"
#include "tilemint/problem.hpp"

namespace tilemint {

/// The elements of x[..., rows, cols] that share a scale, and the last two extents of the scales.
enum class ScaleFormat : std::uint8_t {
  tensor,         ///< 1 x 1. Matrices share their scale where the leading extents are 1 or missing.
  row,            ///< rows x 1
  column,         ///< 1 x cols
  block_1x128,    ///< rows x ceil(cols / 128)
  block_128x128,  ///< ceil(rows / 128) x ceil(cols / 128)
  mx,             ///< rows x ceil(cols / 32), of e8m0. The others are f32.
};

/// Queues the filling of `out` (e4m3, e5m2 or i8) and `scales`, so that x is near out * scales. See docs/eight-bit.md.
TILEMINT_API void quantize(StreamRef stream, const Tensor& x, ScaleFormat format, const Tensor& out,
                           const Tensor& scales);
/// The Problem of that call, to prepare or to ask for its scratch. Pointers count only by their alignment.
TILEMINT_API Problem quantize_problem(const Tensor& x, ScaleFormat format, const Tensor& out, const Tensor& scales);

}  // namespace tilemint
