// Written by scripts/generate from src/ops/gemm_backward/schema.toml. Do not edit.
// The backward passes of gemm() and grouped_gemm(). See docs/training.md.
#pragma once

#include <optional>
#include <span>

#include "tilemint/code.hpp"
#include "tilemint/gemm.hpp"
#include "tilemint/problem.hpp"

namespace tilemint {

/// Those that GemmOptions has too must be as they were in the forward pass. A gradient is computed if it is given, and
/// has the extents of its tensor. Packed weights have none.
struct GemmBackwardOptions {
  double alpha = 1.0;
  std::optional<double> beta{};
  std::optional<Tensor> c{};
  std::optional<Tensor> bias{};
  Activation activation = Activation::none;
  std::optional<Tensor> gate{};
  std::optional<Tensor> gate_bias{};
  std::optional<Tensor> residual{};
  bool tf32 = false;
  std::int64_t weights = 0;
  std::optional<Tensor> norm_weight{};
  double norm_eps = 1e-06;
  bool norm_zero_centered = false;
  /// alpha * (a * b) + beta * c + bias, if it was kept. An activation otherwise computes it again.
  std::optional<Tensor> value_before{};
  /// The same for alpha * (a * gate) + gate_bias.
  std::optional<Tensor> gate_before{};
  std::optional<Tensor> grad_a{};
  std::optional<Tensor> grad_b{};
  std::optional<Tensor> grad_c{};
  std::optional<Tensor> grad_bias{};
  std::optional<Tensor> grad_gate{};
  std::optional<Tensor> grad_gate_bias{};
  std::optional<Tensor> grad_residual{};
  std::optional<Tensor> grad_norm_weight{};
  Scratch scratch{};
};

/// Queues the gradients of gemm(), from that of its result.
TILEMINT_API void gemm_backward(StreamRef stream, const Tensor& grad_out, const Tensor& a, const Tensor& b,
                                const GemmBackwardOptions& options = {});
/// The Problem of that call, to prepare or to ask for its scratch. Pointers count only by their alignment.
TILEMINT_API Problem gemm_backward_problem(const Tensor& grad_out, const Tensor& a, const Tensor& b,
                                           const GemmBackwardOptions& options = {});

/// The same for grouped_gemm(). The rows that are in no group have no effect, and get zeros.
TILEMINT_API void grouped_gemm_backward(StreamRef stream, const Tensor& grad_out, const Tensor& a, const Tensor& b,
                                        const Tensor& offsets, const GemmBackwardOptions& options = {});
/// The Problem of that call, to prepare or to ask for its scratch. Pointers count only by their alignment.
TILEMINT_API Problem grouped_gemm_backward_problem(const Tensor& grad_out, const Tensor& a, const Tensor& b,
                                                   const Tensor& offsets, const GemmBackwardOptions& options = {});

}  // namespace tilemint
