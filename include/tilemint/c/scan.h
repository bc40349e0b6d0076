/* Written by scripts/generate from src/ops/scan/schema.toml. Do not edit. */
/* Prefix sums along the last dimension, or in segments. The same call gives the same bits. See docs/reduce.md.
 * Include tilemint/tilemint.h. */
#ifndef TILEMINT_C_SCAN_H
#define TILEMINT_C_SCAN_H

/* NOLINTBEGIN(modernize-*): this is C */
#include "tilemint/c/code.h"

#ifdef __cplusplus
extern "C" {
#endif

typedef struct tilemint_scan_options {
  size_t struct_size;
  /* Null for sum. */
  tilemint_operator op;
  int64_t exclusive;
  /* A number for each name of the transform. */
  const tilemint_argument* extras;
  size_t extra_count;
  /* [segments + 1], i32 or i64. Then x has one dimension. */
  const tilemint_tensor* offsets;
  void* scratch;
  size_t scratch_bytes;
  /* As for reduce. */
  int64_t refuse_narrowing;
} tilemint_scan_options;

/* out has the extents of x, and may be x. */
TILEMINT_API tilemint_status tilemint_scan(tilemint_stream stream, const tilemint_tensor* x, const tilemint_tensor* out,
                                           const tilemint_scan_options* options);
/* Like tilemint_prepare, for that call. The tensors' pointers count only by their alignment, and may be null. */
TILEMINT_API tilemint_status tilemint_scan_prepare(tilemint_stream stream, const tilemint_tensor* x,
                                                   const tilemint_tensor* out, const tilemint_scan_options* options,
                                                   size_t* scratch_bytes);

#ifdef __cplusplus
}
#endif
/* NOLINTEND(modernize-*) */

#endif
