/* Written by scripts/generate from src/ops/bounds/schema.toml. Do not edit. */
/* Binary searches. In their order, zeros are equal and NaN is the greatest. See docs/search.md.
 * Include tilemint/tilemint.h. */
#ifndef TILEMINT_C_BOUNDS_H
#define TILEMINT_C_BOUNDS_H

/* NOLINTBEGIN(modernize-*): this is C */
#include "tilemint/c/code.h"

#ifdef __cplusplus
extern "C" {
#endif

typedef struct tilemint_bounds_options {
  size_t struct_size;
  void* scratch;
  size_t scratch_bytes;
} tilemint_bounds_options;

/* For each of the values, how many elements of `sorted` are less.
 * out is i64 or i32, with the extents of `values`. If `sorted` has rows, each serves that row of the values. */
TILEMINT_API tilemint_status tilemint_lower_bound(tilemint_stream stream, const tilemint_tensor* sorted,
                                                  const tilemint_tensor* values, const tilemint_tensor* out,
                                                  const tilemint_bounds_options* options);
/* Like tilemint_prepare, for that call. The tensors' pointers count only by their alignment, and may be null. */
TILEMINT_API tilemint_status tilemint_lower_bound_prepare(tilemint_stream stream, const tilemint_tensor* sorted,
                                                          const tilemint_tensor* values, const tilemint_tensor* out,
                                                          const tilemint_bounds_options* options,
                                                          size_t* scratch_bytes);

/* For each of the values, how many elements of `sorted` are not greater. out is as for lower_bound. */
TILEMINT_API tilemint_status tilemint_upper_bound(tilemint_stream stream, const tilemint_tensor* sorted,
                                                  const tilemint_tensor* values, const tilemint_tensor* out,
                                                  const tilemint_bounds_options* options);
/* Like tilemint_prepare, for that call. The tensors' pointers count only by their alignment, and may be null. */
TILEMINT_API tilemint_status tilemint_upper_bound_prepare(tilemint_stream stream, const tilemint_tensor* sorted,
                                                          const tilemint_tensor* values, const tilemint_tensor* out,
                                                          const tilemint_bounds_options* options,
                                                          size_t* scratch_bytes);

#ifdef __cplusplus
}
#endif
/* NOLINTEND(modernize-*) */

#endif
