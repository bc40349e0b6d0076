/* Written by scripts/generate from src/ops/reduce/schema.toml. Do not edit. */
/* Reductions along the last dimension, or in segments. The same call gives the same bits. See docs/reduce.md.
 * Include tilemint/tilemint.h. */
#ifndef TILEMINT_C_REDUCE_H
#define TILEMINT_C_REDUCE_H

/* NOLINTBEGIN(modernize-*): this is C */
#include "tilemint/c/code.h"

#ifdef __cplusplus
extern "C" {
#endif

typedef struct tilemint_reduce_options {
  size_t struct_size;
  /* Null for sum. */
  tilemint_operator op;
  /* A number for each name of the transform. */
  const tilemint_argument* extras;
  size_t extra_count;
  /* [segments + 1], i32 or i64. Then x has one dimension. */
  const tilemint_tensor* offsets;
  void* scratch;
  size_t scratch_bytes;
  /* For an `out` whose type nobody chose: if that is an integer, refuses a transform that gives floats. */
  int64_t refuse_narrowing;
} tilemint_reduce_options;

/* out has the extents of x but its last, or [segments]. Only the total is converted to its type, not each element. */
TILEMINT_API tilemint_status tilemint_reduce(tilemint_stream stream, const tilemint_tensor* x,
                                             const tilemint_tensor* out, const tilemint_reduce_options* options);
/* Like tilemint_prepare, for that call. The tensors' pointers count only by their alignment, and may be null. */
TILEMINT_API tilemint_status tilemint_reduce_prepare(tilemint_stream stream, const tilemint_tensor* x,
                                                     const tilemint_tensor* out, const tilemint_reduce_options* options,
                                                     size_t* scratch_bytes);

#ifdef __cplusplus
}
#endif
/* NOLINTEND(modernize-*) */

#endif
