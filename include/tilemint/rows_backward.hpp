// Written by scripts/generate from src/ops/rows_backward/schema.toml. Do not edit.
// The backward passes of softmax and the norms. A gradient has the extents of its tensor, and grad_x may be written in
// the place of grad_out. See docs/training.md.
#pragma once

#include <optional>
#include <span>

#include "tilemint/code.hpp"
#include "tilemint/problem.hpp"

namespace tilemint {

struct SoftmaxBackwardOptions {
  Scratch scratch{};
};

struct RmsNormBackwardOptions {
  std::optional<Tensor> weight{};
  double eps = 1e-06;
  bool zero_centered = false;
  /// Like x. It is added to grad_x.
  std::optional<Tensor> grad_sum{};
  std::optional<Tensor> grad_weight{};
  Scratch scratch{};
};

struct LayerNormBackwardOptions {
  std::optional<Tensor> weight{};
  /// Only its extent and type count.
  std::optional<Tensor> bias{};
  double eps = 1e-05;
  std::optional<Tensor> grad_weight{};
  std::optional<Tensor> grad_bias{};
  Scratch scratch{};
};

/// grad_x = out * (grad_out - sum(out * grad_out)), where out is the result of softmax().
TILEMINT_API void softmax_backward(StreamRef stream, const Tensor& grad_out, const Tensor& out, const Tensor& grad_x,
                                   const SoftmaxBackwardOptions& options = {});
/// The Problem of that call, to prepare or to ask for its scratch. Pointers count only by their alignment.
TILEMINT_API Problem softmax_backward_problem(const Tensor& grad_out, const Tensor& out, const Tensor& grad_x,
                                              const SoftmaxBackwardOptions& options = {});

/// Queues the gradients of rms_norm().
/// After a call with a residual, x is the sum, and grad_x is the gradient of both its terms.
TILEMINT_API void rms_norm_backward(StreamRef stream, const Tensor& grad_out, const Tensor& x, const Tensor& grad_x,
                                    const RmsNormBackwardOptions& options = {});
/// The Problem of that call, to prepare or to ask for its scratch. Pointers count only by their alignment.
TILEMINT_API Problem rms_norm_backward_problem(const Tensor& grad_out, const Tensor& x, const Tensor& grad_x,
                                               const RmsNormBackwardOptions& options = {});

/// Queues the gradients of layer_norm().
TILEMINT_API void layer_norm_backward(StreamRef stream, const Tensor& grad_out, const Tensor& x, const Tensor& grad_x,
                                      const LayerNormBackwardOptions& options = {});
/// The Problem of that call, to prepare or to ask for its scratch. Pointers count only by their alignment.
TILEMINT_API Problem layer_norm_backward_problem(const Tensor& grad_out, const Tensor& x, const Tensor& grad_x,
                                                 const LayerNormBackwardOptions& options = {});

}  // namespace tilemint
