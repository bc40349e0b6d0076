/* Written by scripts/generate from src/ops/sort/schema.toml. Do not edit. */
/* Stable sorts along the last dimension, or in segments. Zeros are equal and NaN is the greatest. See docs/sort.md.
 * Include tilemint/tilemint.h. */
#ifndef TILEMINT_C_SORT_H
#define TILEMINT_C_SORT_H

/* NOLINTBEGIN(modernize-*): this is C */
#include "tilemint/c/code.h"

#ifdef __cplusplus
extern "C" {
#endif

typedef struct tilemint_sort_options {
  size_t struct_size;
  /* Equal keys still keep their order. */
  int64_t descending;
  /* [segments + 1], i32 or i64. Then the keys have one dimension. */
  const tilemint_tensor* offsets;
  void* scratch;
  size_t scratch_bytes;
} tilemint_sort_options;

/* `values` gets each row of x in order, and may be x. `indices` (i64 or i32) gets where in its row or segment each came
 * from. */
TILEMINT_API tilemint_status tilemint_sort(tilemint_stream stream, const tilemint_tensor* x,
                                           const tilemint_tensor* values, const tilemint_tensor* indices,
                                           const tilemint_sort_options* options);
/* Like tilemint_prepare, for that call. The tensors' pointers count only by their alignment, and may be null. */
TILEMINT_API tilemint_status tilemint_sort_prepare(tilemint_stream stream, const tilemint_tensor* x,
                                                   const tilemint_tensor* values, const tilemint_tensor* indices,
                                                   const tilemint_sort_options* options, size_t* scratch_bytes);

/* out gets each row of x in order, and may be x. */
TILEMINT_API tilemint_status tilemint_sort_keys(tilemint_stream stream, const tilemint_tensor* x,
                                                const tilemint_tensor* out, const tilemint_sort_options* options);
/* Like tilemint_prepare, for that call. The tensors' pointers count only by their alignment, and may be null. */
TILEMINT_API tilemint_status tilemint_sort_keys_prepare(tilemint_stream stream, const tilemint_tensor* x,
                                                        const tilemint_tensor* out,
                                                        const tilemint_sort_options* options, size_t* scratch_bytes);

/* Sorts the keys, and moves each value with its key. The values have any type. Each output may be its input. */
TILEMINT_API tilemint_status tilemint_sort_pairs(tilemint_stream stream, const tilemint_tensor* keys,
                                                 const tilemint_tensor* values, const tilemint_tensor* sorted_keys,
                                                 const tilemint_tensor* sorted_values,
                                                 const tilemint_sort_options* options);
/* Like tilemint_prepare, for that call. The tensors' pointers count only by their alignment, and may be null. */
TILEMINT_API tilemint_status tilemint_sort_pairs_prepare(tilemint_stream stream, const tilemint_tensor* keys,
                                                         const tilemint_tensor* values,
                                                         const tilemint_tensor* sorted_keys,
                                                         const tilemint_tensor* sorted_values,
                                                         const tilemint_sort_options* options, size_t* scratch_bytes);

#ifdef __cplusplus
}
#endif
/* NOLINTEND(modernize-*) */

#endif
