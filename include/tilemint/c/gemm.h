/* Products, and their 8-bit inputs. Include tilemint/tilemint.h. */
#ifndef TILEMINT_C_GEMM_H
#define TILEMINT_C_GEMM_H

/* NOLINTBEGIN(modernize-*): this is C */
#include "tilemint/c/code.h"

#ifdef __cplusplus
extern "C" {
#endif

typedef struct tilemint_epilogue_s* tilemint_epilogue;

TILEMINT_API tilemint_status tilemint_epilogue_create(const char* expression, const tilemint_code_options* options,
                                                      tilemint_epilogue* epilogue);
TILEMINT_API void tilemint_epilogue_destroy(tilemint_epilogue epilogue);

enum {
  TILEMINT_ACTIVATION_NONE = 0,
  TILEMINT_ACTIVATION_RELU = 1,
  TILEMINT_ACTIVATION_GELU = 2,
  TILEMINT_ACTIVATION_GELU_TANH = 3,
  TILEMINT_ACTIVATION_SILU = 4
};

typedef struct tilemint_gemm_options {
  size_t struct_size;
  const double* alpha; /* on the host; null for 1 */
  double beta;         /* as in BLAS: when it is 0, c is not read */
  const tilemint_tensor* c;
  const tilemint_tensor* bias;
  int64_t activation;
  const tilemint_tensor* gate;
  const tilemint_tensor* gate_bias;
  const tilemint_tensor* residual;
  tilemint_epilogue epilogue;
  const tilemint_argument* extras;
  size_t extra_count;
  int64_t tf32;
  int64_t batch_invariant;
  void* scratch;
  size_t scratch_bytes;
  const tilemint_tensor* scale_a;
  const tilemint_tensor* scale_b;
  const tilemint_tensor* scale_gate;
  int64_t fast_sums;
  int64_t emulate;
  size_t scratch_limit; /* 0 for 4 GiB */
  const tilemint_tensor* moduli;
  int32_t zero_outside; /* grouped_gemm writes zeros to the rows that are in no group */
  int32_t reserved;     /* 0 */
} tilemint_gemm_options;

/* out[..., m, n] = a[..., m, k] * b[..., k, n] */
TILEMINT_API tilemint_status tilemint_gemm(tilemint_stream stream, const tilemint_tensor* a, const tilemint_tensor* b,
                                           const tilemint_tensor* out, const tilemint_gemm_options* options);
/* Like tilemint_prepare, for that call. The tensors' pointers count only by their alignment, and may be null. */
TILEMINT_API tilemint_status tilemint_gemm_prepare(tilemint_stream stream, const tilemint_tensor* a,
                                                   const tilemint_tensor* b, const tilemint_tensor* out,
                                                   const tilemint_gemm_options* options, size_t* scratch_bytes);

/* out[rows] = a[rows] * b[g], for the rows [offsets[g], offsets[g + 1]) of each group */
TILEMINT_API tilemint_status tilemint_grouped_gemm(tilemint_stream stream, const tilemint_tensor* a,
                                                   const tilemint_tensor* b, const tilemint_tensor* offsets,
                                                   const tilemint_tensor* out, const tilemint_gemm_options* options);
TILEMINT_API tilemint_status tilemint_grouped_gemm_prepare(tilemint_stream stream, const tilemint_tensor* a,
                                                           const tilemint_tensor* b, const tilemint_tensor* offsets,
                                                           const tilemint_tensor* out,
                                                           const tilemint_gemm_options* options, size_t* scratch_bytes);

enum {
  TILEMINT_SCALE_TENSOR = 0,
  TILEMINT_SCALE_ROW = 1,
  TILEMINT_SCALE_COLUMN = 2,
  TILEMINT_SCALE_BLOCK_1X128 = 3,
  TILEMINT_SCALE_BLOCK_128X128 = 4,
  TILEMINT_SCALE_MX = 5
};

/* Fills out and scales so that x is near out * scales. */
TILEMINT_API tilemint_status tilemint_quantize(tilemint_stream stream, const tilemint_tensor* x, int32_t format,
                                               const tilemint_tensor* out, const tilemint_tensor* scales);

#ifdef __cplusplus
}
#endif
/* NOLINTEND(modernize-*) */

#endif
