#pragma once

#include <optional>
#include <span>

#include "tilemint/epilogue.hpp"
#include "tilemint/problem.hpp"

namespace tilemint {

/// The kernel computes, in f32 and in this order, leaving out whatever is not given:
///
///     value = alpha * (a * b) + beta * c + bias
///     value = activation(value), or with a gate: activation(alpha * (a * gate) + gate_bias) * value
///     value = value + residual
///     out   = the epilogue's expression
///
/// c, the biases, the residual and tensors among the extras are broadcast to the shape of the output.
struct GemmOptions {
  float alpha = 1;
  float beta = 0;  ///< When it is 0, c is not read.
  std::optional<Tensor> c{};
  std::optional<Tensor> bias{};
  Activation activation = Activation::none;
  std::optional<Tensor> gate{};  ///< With the shape and type of b.
  std::optional<Tensor> gate_bias{};
  std::optional<Tensor> residual{};
  std::optional<Epilogue> epilogue{};
  std::span<const Argument> extras{};  ///< A number or a tensor for each name of the epilogue.

  bool tf32 = false;  ///< Lets f32 inputs be rounded to 10 bits of fraction, for the tensor cores.
  /// Sums in one fixed order, so that the bits of an output row depend neither on the other rows nor on their number.
  bool batch_invariant = false;
  Scratch scratch{};
};

/// Queues out[..., m, n] = a[..., m, k] * b[..., k, n]. Layouts follow from the strides, and the leading dimensions
/// of a and b are broadcast to those of out. See docs/gemm.md.
TILEMINT_API void gemm(StreamRef stream, const Tensor& a, const Tensor& b, const Tensor& out,
                       const GemmOptions& options);
TILEMINT_API void gemm(StreamRef stream, const Tensor& a, const Tensor& b, const Tensor& out);

/// The Problem of that call, which can be prepared and asked for its scratch. Pointers count only by their alignment.
TILEMINT_API Problem gemm_problem(const Tensor& a, const Tensor& b, const Tensor& out, const GemmOptions& options = {});

}  // namespace tilemint
