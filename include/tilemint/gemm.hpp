// Written by scripts/generate from src/ops/gemm/schema.toml. Do not edit.
// Matrix products, dense and grouped.
#pragma once

#include <optional>
#include <span>

#include "tilemint/code.hpp"
#include "tilemint/problem.hpp"

namespace tilemint {

enum class Activation : std::uint8_t {
  none,
  relu,
  gelu,       ///< With erf.
  gelu_tanh,  ///< The tanh approximation.
  silu,
};

/// The kernel computes, in f32 (or f64, for such inputs) and in this order, leaving out whatever is not given:
///
///     a     = rms_norm(a, norm_weight)
///     value = alpha * (a * b) + beta * c + bias
///     value = activation(value), or with a gate: activation(alpha * (a * gate) + gate_bias) * value
///     value = value + residual
///     out   = the epilogue's expression
///
/// c, the biases, the residual and tensors among the extras are broadcast to the shape of the output.
struct GemmOptions {
  double alpha = 1.0;
  /// It must be given with c. When it is 0, c is not read.
  std::optional<double> beta{};
  std::optional<Tensor> c{};
  std::optional<Tensor> bias{};
  Activation activation = Activation::none;
  /// With the shape and type of b.
  std::optional<Tensor> gate{};
  std::optional<Tensor> gate_bias{};
  std::optional<Tensor> residual{};
  std::optional<Epilogue> epilogue{};
  /// A number or a tensor for each name of the epilogue.
  std::span<const Argument> extras{};
  /// Lets f32 inputs be rounded to 10 bits of fraction, for the tensor cores.
  bool tf32 = false;
  /// No split-K, so that the bits of a row depend neither on the others nor on their number.
  bool batch_invariant = false;
  Scratch scratch{};
  /// Of 8-bit inputs, with 1 or the number of blocks for each extent of a. See docs/eight-bit.md.
  std::optional<Tensor> scale_a{};
  std::optional<Tensor> scale_b{};
  /// With the extents of scale_b.
  std::optional<Tensor> scale_gate{};
  /// Lets Hopper keep only about 14 bits of a sum of fp8 products.
  bool fast_sums = false;
  /// Multiplies f64 or f32 on the 8-bit tensor cores, where that is faster. See docs/f64.md.
  bool emulate = false;
  /// The most bytes that it may use for that; 0 for 4 GiB.
  std::size_t scratch_limit = 0;
  /// One i32, which gets the number that it took; 0 if the product was native.
  std::optional<Tensor> moduli{};
  /// Makes grouped_gemm write zeros to the rows that are in no group.
  bool zero_outside = false;
  /// The code of a WeightLayout. Then b and the gate are packed weights. See docs/weights.md.
  std::int64_t weights = 0;
  /// With an out of fp8, it gets an f32 scale for each 1x128.
  std::optional<Tensor> out_scales{};
  /// [k]. Then the rows of a go through rms_norm first, with this weight.
  std::optional<Tensor> norm_weight{};
  double norm_eps = 1e-06;
  /// The factor is 1 + norm_weight, as in Gemma.
  bool norm_zero_centered = false;
  /// No unfinished kernel writes b, the gate or norm_weight, so they may be loaded before those have ended.
  bool constant_weights = false;
};

/// Queues out[..., m, n] = a[..., m, k] * b[..., k, n]. Layouts follow from the strides, and the leading dimensions
/// of a and b are broadcast to those of out. See docs/gemm.md.
TILEMINT_API void gemm(StreamRef stream, const Tensor& a, const Tensor& b, const Tensor& out,
                       const GemmOptions& options = {});
/// The Problem of that call, to prepare or to ask for its scratch. Pointers count only by their alignment.
TILEMINT_API Problem gemm_problem(const Tensor& a, const Tensor& b, const Tensor& out, const GemmOptions& options = {});

/// For each group g, queues out[rows] = a[rows] * b[g], where the rows are [offsets[g], offsets[g + 1]).
/// a is [m, k], b [groups, k, n], and offsets [groups + 1], on the device. See docs/grouped-gemm.md.
TILEMINT_API void grouped_gemm(StreamRef stream, const Tensor& a, const Tensor& b, const Tensor& offsets,
                               const Tensor& out, const GemmOptions& options = {});
/// The Problem of that call, to prepare or to ask for its scratch. Pointers count only by their alignment.
TILEMINT_API Problem grouped_gemm_problem(const Tensor& a, const Tensor& b, const Tensor& offsets, const Tensor& out,
                                          const GemmOptions& options = {});

}  // namespace tilemint
