// Written by scripts/generate from src/ops/cross_entropy/schema.toml. Do not edit.
// The cross-entropy loss, alone or with the linear layer before it. See docs/cross-entropy.md.
#pragma once

#include <optional>
#include <span>

#include "tilemint/code.hpp"
#include "tilemint/problem.hpp"

namespace tilemint {

/// What becomes of the rows' losses.
enum class Reduction : std::uint8_t {
  mean,  ///< Over the rows that are not ignored.
  sum,
  none,
};

struct CrossEntropyOptions {
  Reduction reduction = Reduction::mean;
  /// A row with this target has no loss and no gradient.
  std::int64_t ignore_index = -100;
  /// Unless it is 0, a logit first becomes soft_cap * tanh(logit / soft_cap).
  double soft_cap = 0;
  Scratch scratch{};
};

struct LinearCrossEntropyOptions {
  Reduction reduction = Reduction::mean;
  std::int64_t ignore_index = -100;
  double soft_cap = 0;
  /// Gets the gradient of the sum of out, which costs less here than in a backward pass.
  std::optional<Tensor> grad_x{};
  std::optional<Tensor> grad_weight{};
  Scratch scratch{};
};

struct LinearCrossEntropyBackwardOptions {
  Reduction reduction = Reduction::mean;
  std::int64_t ignore_index = -100;
  double soft_cap = 0;
  std::optional<Tensor> grad_x{};
  std::optional<Tensor> grad_weight{};
  Scratch scratch{};
};

/// Queues out = -log(softmax(logits)[target]), in f32. logits is [..., classes], and targets [...], of
/// i32 or i64. out has one element, or without a reduction the extents of targets.
TILEMINT_API void cross_entropy(StreamRef stream, const Tensor& logits, const Tensor& targets, const Tensor& out,
                                const CrossEntropyOptions& options = {});
/// The Problem of that call, to prepare or to ask for its scratch. Pointers count only by their alignment.
TILEMINT_API Problem cross_entropy_problem(const Tensor& logits, const Tensor& targets, const Tensor& out,
                                           const CrossEntropyOptions& options = {});

/// Queues its gradient, which may be written in the place of the logits. grad_out is like out.
TILEMINT_API void cross_entropy_backward(StreamRef stream, const Tensor& grad_out, const Tensor& logits,
                                         const Tensor& targets, const Tensor& grad_logits,
                                         const CrossEntropyOptions& options = {});
/// The Problem of that call, to prepare or to ask for its scratch. Pointers count only by their alignment.
TILEMINT_API Problem cross_entropy_backward_problem(const Tensor& grad_out, const Tensor& logits, const Tensor& targets,
                                                    const Tensor& grad_logits, const CrossEntropyOptions& options = {});

/// Queues cross_entropy() of x * weight^T, of which it holds only a part at a time. x is [..., hidden], and weight
/// [classes, hidden].
TILEMINT_API void linear_cross_entropy(StreamRef stream, const Tensor& x, const Tensor& weight, const Tensor& targets,
                                       const Tensor& out, const LinearCrossEntropyOptions& options = {});
/// The Problem of that call, to prepare or to ask for its scratch. Pointers count only by their alignment.
TILEMINT_API Problem linear_cross_entropy_problem(const Tensor& x, const Tensor& weight, const Tensor& targets,
                                                  const Tensor& out, const LinearCrossEntropyOptions& options = {});

/// Queues its gradients, for which it computes the logits again. grad_out is like out.
TILEMINT_API void linear_cross_entropy_backward(StreamRef stream, const Tensor& grad_out, const Tensor& x,
                                                const Tensor& weight, const Tensor& targets,
                                                const LinearCrossEntropyBackwardOptions& options = {});
/// The Problem of that call, to prepare or to ask for its scratch. Pointers count only by their alignment.
TILEMINT_API Problem linear_cross_entropy_backward_problem(const Tensor& grad_out, const Tensor& x,
                                                           const Tensor& weight, const Tensor& targets,
                                                           const LinearCrossEntropyBackwardOptions& options = {});

}  // namespace tilemint
