/* Written by scripts/generate from src/ops/gemm/schema.toml. Do not edit. */
/* Matrix products, dense and grouped.
 * Include tilemint/tilemint.h. */
#ifndef TILEMINT_C_GEMM_H
#define TILEMINT_C_GEMM_H

/* NOLINTBEGIN(modernize-*): this is C */
#include "tilemint/c/code.h"

#ifdef __cplusplus
extern "C" {
#endif

enum {
  TILEMINT_ACTIVATION_NONE = 0,
  TILEMINT_ACTIVATION_RELU = 1,
  TILEMINT_ACTIVATION_GELU = 2,
  TILEMINT_ACTIVATION_GELU_TANH = 3,
  TILEMINT_ACTIVATION_SILU = 4
};

/* The kernel computes, in f32 (or f64, for such inputs) and in this order, leaving out whatever is not given:
 *
 *     a     = rms_norm(a, norm_weight)
 *     value = alpha * (a * b) + beta * c + bias
 *     value = activation(value), or with a gate: activation(alpha * (a * gate) + gate_bias) * value
 *     value = value + residual
 *     out   = the epilogue's expression
 *
 * c, the biases, the residual and tensors among the extras are broadcast to the shape of the output. */
typedef struct tilemint_gemm_options {
  size_t struct_size;
  /* On the host, or null. 1.0 by default. */
  const double* alpha;
  /* It must be given with c. When it is 0, c is not read. */
  double beta;
  const tilemint_tensor* c;
  const tilemint_tensor* bias;
  int64_t activation;
  /* With the shape and type of b. */
  const tilemint_tensor* gate;
  const tilemint_tensor* gate_bias;
  const tilemint_tensor* residual;
  tilemint_epilogue epilogue;
  /* A number or a tensor for each name of the epilogue. */
  const tilemint_argument* extras;
  size_t extra_count;
  /* Lets f32 inputs be rounded to 10 bits of fraction, for the tensor cores. */
  int64_t tf32;
  /* No split-K, so that the bits of a row depend neither on the others nor on their number. */
  int64_t batch_invariant;
  void* scratch;
  size_t scratch_bytes;
  /* Of 8-bit inputs, with 1 or the number of blocks for each extent of a. See docs/eight-bit.md. */
  const tilemint_tensor* scale_a;
  const tilemint_tensor* scale_b;
  /* With the extents of scale_b. */
  const tilemint_tensor* scale_gate;
  /* Lets Hopper keep only about 14 bits of a sum of fp8 products. */
  int64_t fast_sums;
  /* Multiplies f64 or f32 on the 8-bit tensor cores, where that is faster. See docs/f64.md. */
  int64_t emulate;
  /* The most bytes that it may use for that; 0 for 4 GiB. */
  size_t scratch_limit;
  /* One i32, which gets the number that it took; 0 if the product was native. */
  const tilemint_tensor* moduli;
  /* Makes grouped_gemm write zeros to the rows that are in no group. */
  int32_t zero_outside;
  /* 0 */
  int32_t reserved;
  /* The code of a WeightLayout. Then b and the gate are packed weights. See docs/weights.md. */
  int64_t weights;
  /* With an out of fp8, it gets an f32 scale for each 1x128. */
  const tilemint_tensor* out_scales;
  /* [k]. Then the rows of a go through rms_norm first, with this weight. */
  const tilemint_tensor* norm_weight;
  /* On the host, or null. 1e-06 by default. */
  const double* norm_eps;
  /* The factor is 1 + norm_weight, as in Gemma. */
  int64_t norm_zero_centered;
  /* No unfinished kernel writes b, the gate or norm_weight, so they may be loaded before those have ended. */
  int64_t constant_weights;
} tilemint_gemm_options;

/* Queues out[..., m, n] = a[..., m, k] * b[..., k, n]. Layouts follow from the strides, and the leading dimensions
 * of a and b are broadcast to those of out. See docs/gemm.md. */
TILEMINT_API tilemint_status tilemint_gemm(tilemint_stream stream, const tilemint_tensor* a, const tilemint_tensor* b,
                                           const tilemint_tensor* out, const tilemint_gemm_options* options);
/* Like tilemint_prepare, for that call. The tensors' pointers count only by their alignment, and may be null. */
TILEMINT_API tilemint_status tilemint_gemm_prepare(tilemint_stream stream, const tilemint_tensor* a,
                                                   const tilemint_tensor* b, const tilemint_tensor* out,
                                                   const tilemint_gemm_options* options, size_t* scratch_bytes);

/* For each group g, queues out[rows] = a[rows] * b[g], where the rows are [offsets[g], offsets[g + 1]).
 * a is [m, k], b [groups, k, n], and offsets [groups + 1], on the device. See docs/grouped-gemm.md. */
TILEMINT_API tilemint_status tilemint_grouped_gemm(tilemint_stream stream, const tilemint_tensor* a,
                                                   const tilemint_tensor* b, const tilemint_tensor* offsets,
                                                   const tilemint_tensor* out, const tilemint_gemm_options* options);
/* Like tilemint_prepare, for that call. The tensors' pointers count only by their alignment, and may be null. */
TILEMINT_API tilemint_status tilemint_grouped_gemm_prepare(tilemint_stream stream, const tilemint_tensor* a,
                                                           const tilemint_tensor* b, const tilemint_tensor* offsets,
                                                           const tilemint_tensor* out,
                                                           const tilemint_gemm_options* options, size_t* scratch_bytes);

#ifdef __cplusplus
}
#endif
/* NOLINTEND(modernize-*) */

#endif
