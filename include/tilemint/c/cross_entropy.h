/* Written by scripts/generate from src/ops/cross_entropy/schema.toml. Do not edit. */
/* The cross-entropy loss, alone or with the linear layer before it. See docs/cross-entropy.md.
 * Include tilemint/tilemint.h. */
#ifndef TILEMINT_C_CROSS_ENTROPY_H
#define TILEMINT_C_CROSS_ENTROPY_H

/* NOLINTBEGIN(modernize-*): this is C */
#include "tilemint/c/code.h"

#ifdef __cplusplus
extern "C" {
#endif

/* What becomes of the rows' losses. */
enum { TILEMINT_REDUCTION_MEAN = 0, TILEMINT_REDUCTION_SUM = 1, TILEMINT_REDUCTION_NONE = 2 };

typedef struct tilemint_cross_entropy_options {
  size_t struct_size;
  int64_t reduction;
  /* On the host, or null. A row with this target has no loss and no gradient. */
  const int64_t* ignore_index;
  /* Unless it is 0, a logit first becomes soft_cap * tanh(logit / soft_cap). */
  double soft_cap;
  void* scratch;
  size_t scratch_bytes;
} tilemint_cross_entropy_options;

typedef struct tilemint_linear_cross_entropy_options {
  size_t struct_size;
  int64_t reduction;
  /* On the host, or null. -100 by default. */
  const int64_t* ignore_index;
  double soft_cap;
  /* Gets the gradient of the sum of out, which costs less here than in a backward pass. */
  const tilemint_tensor* grad_x;
  const tilemint_tensor* grad_weight;
  void* scratch;
  size_t scratch_bytes;
} tilemint_linear_cross_entropy_options;

typedef struct tilemint_linear_cross_entropy_backward_options {
  size_t struct_size;
  int64_t reduction;
  /* On the host, or null. -100 by default. */
  const int64_t* ignore_index;
  double soft_cap;
  const tilemint_tensor* grad_x;
  const tilemint_tensor* grad_weight;
  void* scratch;
  size_t scratch_bytes;
} tilemint_linear_cross_entropy_backward_options;

/* Queues out = -log(softmax(logits)[target]), in f32. logits is [..., classes], and targets [...], of
 * i32 or i64. out has one element, or without a reduction the extents of targets. */
TILEMINT_API tilemint_status tilemint_cross_entropy(tilemint_stream stream, const tilemint_tensor* logits,
                                                    const tilemint_tensor* targets, const tilemint_tensor* out,
                                                    const tilemint_cross_entropy_options* options);
/* Like tilemint_prepare, for that call. The tensors' pointers count only by their alignment, and may be null. */
TILEMINT_API tilemint_status tilemint_cross_entropy_prepare(tilemint_stream stream, const tilemint_tensor* logits,
                                                            const tilemint_tensor* targets, const tilemint_tensor* out,
                                                            const tilemint_cross_entropy_options* options,
                                                            size_t* scratch_bytes);

/* Queues its gradient, which may be written in the place of the logits. grad_out is like out. */
TILEMINT_API tilemint_status tilemint_cross_entropy_backward(tilemint_stream stream, const tilemint_tensor* grad_out,
                                                             const tilemint_tensor* logits,
                                                             const tilemint_tensor* targets,
                                                             const tilemint_tensor* grad_logits,
                                                             const tilemint_cross_entropy_options* options);
/* Like tilemint_prepare, for that call. The tensors' pointers count only by their alignment, and may be null. */
TILEMINT_API tilemint_status tilemint_cross_entropy_backward_prepare(
    tilemint_stream stream, const tilemint_tensor* grad_out, const tilemint_tensor* logits,
    const tilemint_tensor* targets, const tilemint_tensor* grad_logits, const tilemint_cross_entropy_options* options,
    size_t* scratch_bytes);

/* Queues cross_entropy() of x * weight^T, of which it holds only a part at a time. x is [..., hidden], and weight
 * [classes, hidden]. */
TILEMINT_API tilemint_status tilemint_linear_cross_entropy(tilemint_stream stream, const tilemint_tensor* x,
                                                           const tilemint_tensor* weight,
                                                           const tilemint_tensor* targets, const tilemint_tensor* out,
                                                           const tilemint_linear_cross_entropy_options* options);
/* Like tilemint_prepare, for that call. The tensors' pointers count only by their alignment, and may be null. */
TILEMINT_API tilemint_status tilemint_linear_cross_entropy_prepare(
    tilemint_stream stream, const tilemint_tensor* x, const tilemint_tensor* weight, const tilemint_tensor* targets,
    const tilemint_tensor* out, const tilemint_linear_cross_entropy_options* options, size_t* scratch_bytes);

/* Queues its gradients, for which it computes the logits again. grad_out is like out. */
TILEMINT_API tilemint_status tilemint_linear_cross_entropy_backward(
    tilemint_stream stream, const tilemint_tensor* grad_out, const tilemint_tensor* x, const tilemint_tensor* weight,
    const tilemint_tensor* targets, const tilemint_linear_cross_entropy_backward_options* options);
/* Like tilemint_prepare, for that call. The tensors' pointers count only by their alignment, and may be null. */
TILEMINT_API tilemint_status tilemint_linear_cross_entropy_backward_prepare(
    tilemint_stream stream, const tilemint_tensor* grad_out, const tilemint_tensor* x, const tilemint_tensor* weight,
    const tilemint_tensor* targets, const tilemint_linear_cross_entropy_backward_options* options,
    size_t* scratch_bytes);

#ifdef __cplusplus
}
#endif
/* NOLINTEND(modernize-*) */

#endif
