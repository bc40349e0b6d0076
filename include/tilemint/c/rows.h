/* Written by scripts/generate from src/ops/rows/schema.toml. Do not edit. */
/* Softmax and the norms, along the last dimension, in f32 or for f64 in f64. Tensors may have any strides, and a result
 * may be written in the place of an input. See docs/rows.md.
 * Include tilemint/tilemint.h. */
#ifndef TILEMINT_C_ROWS_H
#define TILEMINT_C_ROWS_H

/* NOLINTBEGIN(modernize-*): this is C */
#include "tilemint/c/code.h"

#ifdef __cplusplus
extern "C" {
#endif

/* The elements of a row of fp8 that share a scale. */
enum { TILEMINT_ROW_SCALES_NONE = 0, TILEMINT_ROW_SCALES_ROW = 1, TILEMINT_ROW_SCALES_BLOCK_1X128 = 2 };

typedef struct tilemint_rms_norm_options {
  size_t struct_size;
  /* [cols] */
  const tilemint_tensor* weight;
  /* On the host, or null. 1e-06 by default. */
  const double* eps;
  /* Like x. Then x + residual, rounded to their type, is normalised. */
  const tilemint_tensor* residual;
  /* Gets that. */
  const tilemint_tensor* sum;
  /* Then out is of e4m3, e5m2 or i8. */
  int64_t quantize;
  /* Gets its f32 scales: like x, with 1 or ceil(cols / 128) columns. */
  const tilemint_tensor* scales;
  /* The factor is 1 + weight, as in Gemma. That sum is not rounded to the weight's type. */
  int64_t zero_centered;
} tilemint_rms_norm_options;

typedef struct tilemint_layer_norm_options {
  size_t struct_size;
  /* [cols] */
  const tilemint_tensor* weight;
  /* [cols], of the weight's type. */
  const tilemint_tensor* bias;
  /* On the host, or null. 1e-05 by default. */
  const double* eps;
} tilemint_layer_norm_options;

/* A row with nothing above minus infinity gives NaN. */
TILEMINT_API tilemint_status tilemint_softmax(tilemint_stream stream, const tilemint_tensor* x,
                                              const tilemint_tensor* out);
/* Like tilemint_prepare, for that call. The tensors' pointers count only by their alignment, and may be null. */
TILEMINT_API tilemint_status tilemint_softmax_prepare(tilemint_stream stream, const tilemint_tensor* x,
                                                      const tilemint_tensor* out, size_t* scratch_bytes);

/* out = x / sqrt(mean(x * x) + eps) * weight */
TILEMINT_API tilemint_status tilemint_rms_norm(tilemint_stream stream, const tilemint_tensor* x,
                                               const tilemint_tensor* out, const tilemint_rms_norm_options* options);
/* Like tilemint_prepare, for that call. The tensors' pointers count only by their alignment, and may be null. */
TILEMINT_API tilemint_status tilemint_rms_norm_prepare(tilemint_stream stream, const tilemint_tensor* x,
                                                       const tilemint_tensor* out,
                                                       const tilemint_rms_norm_options* options, size_t* scratch_bytes);

/* out = (x - mean(x)) / sqrt(variance(x) + eps) * weight + bias */
TILEMINT_API tilemint_status tilemint_layer_norm(tilemint_stream stream, const tilemint_tensor* x,
                                                 const tilemint_tensor* out,
                                                 const tilemint_layer_norm_options* options);
/* Like tilemint_prepare, for that call. The tensors' pointers count only by their alignment, and may be null. */
TILEMINT_API tilemint_status tilemint_layer_norm_prepare(tilemint_stream stream, const tilemint_tensor* x,
                                                         const tilemint_tensor* out,
                                                         const tilemint_layer_norm_options* options,
                                                         size_t* scratch_bytes);

#ifdef __cplusplus
}
#endif
/* NOLINTEND(modernize-*) */

#endif
