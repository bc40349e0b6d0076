/* Written by scripts/generate from src/ops/rows_backward/schema.toml. Do not edit. */
/* The backward passes of softmax and the norms. A gradient has the extents of its tensor, and grad_x may be written in
 * the place of grad_out. See docs/training.md. Include tilemint/tilemint.h. */
#ifndef TILEMINT_C_ROWS_BACKWARD_H
#define TILEMINT_C_ROWS_BACKWARD_H

/* NOLINTBEGIN(modernize-*): this is C */
#include "tilemint/c/code.h"

#ifdef __cplusplus
extern "C" {
#endif

typedef struct tilemint_softmax_backward_options {
  size_t struct_size;
  void* scratch;
  size_t scratch_bytes;
} tilemint_softmax_backward_options;

typedef struct tilemint_rms_norm_backward_options {
  size_t struct_size;
  const tilemint_tensor* weight;
  /* On the host, or null. 1e-06 by default. */
  const double* eps;
  int64_t zero_centered;
  /* Like x. It is added to grad_x. */
  const tilemint_tensor* grad_sum;
  const tilemint_tensor* grad_weight;
  void* scratch;
  size_t scratch_bytes;
} tilemint_rms_norm_backward_options;

typedef struct tilemint_layer_norm_backward_options {
  size_t struct_size;
  const tilemint_tensor* weight;
  /* Only its extent and type count. */
  const tilemint_tensor* bias;
  /* On the host, or null. 1e-05 by default. */
  const double* eps;
  const tilemint_tensor* grad_weight;
  const tilemint_tensor* grad_bias;
  void* scratch;
  size_t scratch_bytes;
} tilemint_layer_norm_backward_options;

/* grad_x = out * (grad_out - sum(out * grad_out)), where out is the result of softmax(). */
TILEMINT_API tilemint_status tilemint_softmax_backward(tilemint_stream stream, const tilemint_tensor* grad_out,
                                                       const tilemint_tensor* out, const tilemint_tensor* grad_x,
                                                       const tilemint_softmax_backward_options* options);
/* Like tilemint_prepare, for that call. The tensors' pointers count only by their alignment, and may be null. */
TILEMINT_API tilemint_status tilemint_softmax_backward_prepare(tilemint_stream stream, const tilemint_tensor* grad_out,
                                                               const tilemint_tensor* out,
                                                               const tilemint_tensor* grad_x,
                                                               const tilemint_softmax_backward_options* options,
                                                               size_t* scratch_bytes);

/* Queues the gradients of rms_norm().
 * After a call with a residual, x is the sum, and grad_x is the gradient of both its terms. */
TILEMINT_API tilemint_status tilemint_rms_norm_backward(tilemint_stream stream, const tilemint_tensor* grad_out,
                                                        const tilemint_tensor* x, const tilemint_tensor* grad_x,
                                                        const tilemint_rms_norm_backward_options* options);
/* Like tilemint_prepare, for that call. The tensors' pointers count only by their alignment, and may be null. */
TILEMINT_API tilemint_status tilemint_rms_norm_backward_prepare(tilemint_stream stream, const tilemint_tensor* grad_out,
                                                                const tilemint_tensor* x, const tilemint_tensor* grad_x,
                                                                const tilemint_rms_norm_backward_options* options,
                                                                size_t* scratch_bytes);

/* Queues the gradients of layer_norm(). */
TILEMINT_API tilemint_status tilemint_layer_norm_backward(tilemint_stream stream, const tilemint_tensor* grad_out,
                                                          const tilemint_tensor* x, const tilemint_tensor* grad_x,
                                                          const tilemint_layer_norm_backward_options* options);
/* Like tilemint_prepare, for that call. The tensors' pointers count only by their alignment, and may be null. */
TILEMINT_API tilemint_status tilemint_layer_norm_backward_prepare(
    tilemint_stream stream, const tilemint_tensor* grad_out, const tilemint_tensor* x, const tilemint_tensor* grad_x,
    const tilemint_layer_norm_backward_options* options, size_t* scratch_bytes);

#ifdef __cplusplus
}
#endif
/* NOLINTEND(modernize-*) */

#endif
