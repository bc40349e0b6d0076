/* Written by scripts/generate from src/ops/gemm_backward/schema.toml. Do not edit. */
/* The backward passes of gemm() and grouped_gemm(). See docs/training.md.
 * Include tilemint/tilemint.h. */
#ifndef TILEMINT_C_GEMM_BACKWARD_H
#define TILEMINT_C_GEMM_BACKWARD_H

/* NOLINTBEGIN(modernize-*): this is C */
#include "tilemint/c/code.h"
#include "tilemint/c/gemm.h"

#ifdef __cplusplus
extern "C" {
#endif

/* Those that GemmOptions has too must be as they were in the forward pass. A gradient is computed if it is given, and
 * has the extents of its tensor. Packed weights have none. */
typedef struct tilemint_gemm_backward_options {
  size_t struct_size;
  /* On the host, or null. 1.0 by default. */
  const double* alpha;
  double beta;
  const tilemint_tensor* c;
  const tilemint_tensor* bias;
  int64_t activation;
  const tilemint_tensor* gate;
  const tilemint_tensor* gate_bias;
  const tilemint_tensor* residual;
  int64_t tf32;
  int64_t weights;
  const tilemint_tensor* norm_weight;
  /* On the host, or null. 1e-06 by default. */
  const double* norm_eps;
  int64_t norm_zero_centered;
  /* alpha * (a * b) + beta * c + bias, if it was kept. An activation otherwise computes it again. */
  const tilemint_tensor* value_before;
  /* The same for alpha * (a * gate) + gate_bias. */
  const tilemint_tensor* gate_before;
  const tilemint_tensor* grad_a;
  const tilemint_tensor* grad_b;
  const tilemint_tensor* grad_c;
  const tilemint_tensor* grad_bias;
  const tilemint_tensor* grad_gate;
  const tilemint_tensor* grad_gate_bias;
  const tilemint_tensor* grad_residual;
  const tilemint_tensor* grad_norm_weight;
  void* scratch;
  size_t scratch_bytes;
} tilemint_gemm_backward_options;

/* Queues the gradients of gemm(), from that of its result. */
TILEMINT_API tilemint_status tilemint_gemm_backward(tilemint_stream stream, const tilemint_tensor* grad_out,
                                                    const tilemint_tensor* a, const tilemint_tensor* b,
                                                    const tilemint_gemm_backward_options* options);
/* Like tilemint_prepare, for that call. The tensors' pointers count only by their alignment, and may be null. */
TILEMINT_API tilemint_status tilemint_gemm_backward_prepare(tilemint_stream stream, const tilemint_tensor* grad_out,
                                                            const tilemint_tensor* a, const tilemint_tensor* b,
                                                            const tilemint_gemm_backward_options* options,
                                                            size_t* scratch_bytes);

/* The same for grouped_gemm(). The rows that are in no group have no effect, and get zeros. */
TILEMINT_API tilemint_status tilemint_grouped_gemm_backward(tilemint_stream stream, const tilemint_tensor* grad_out,
                                                            const tilemint_tensor* a, const tilemint_tensor* b,
                                                            const tilemint_tensor* offsets,
                                                            const tilemint_gemm_backward_options* options);
/* Like tilemint_prepare, for that call. The tensors' pointers count only by their alignment, and may be null. */
TILEMINT_API tilemint_status tilemint_grouped_gemm_backward_prepare(
    tilemint_stream stream, const tilemint_tensor* grad_out, const tilemint_tensor* a, const tilemint_tensor* b,
    const tilemint_tensor* offsets, const tilemint_gemm_backward_options* options, size_t* scratch_bytes);

#ifdef __cplusplus
}
#endif
/* NOLINTEND(modernize-*) */

#endif
