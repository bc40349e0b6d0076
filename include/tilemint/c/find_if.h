/* Written by scripts/generate from src/ops/find_if/schema.toml. Do not edit. */
/* A linear search. See docs/search.md.
 * Include tilemint/tilemint.h. */
#ifndef TILEMINT_C_FIND_IF_H
#define TILEMINT_C_FIND_IF_H

/* NOLINTBEGIN(modernize-*): this is C */
#include "tilemint/c/code.h"

#ifdef __cplusplus
extern "C" {
#endif

typedef struct tilemint_find_options {
  size_t struct_size;
  /* A number for each name of the predicate. */
  const tilemint_argument* extras;
  size_t extra_count;
} tilemint_find_options;

/* out, one i64, gets the first index at which the predicate holds, or else the length of x. The predicate may use
 * the element `x`, its `index`, and each extra by its name. */
TILEMINT_API tilemint_status tilemint_find_if(tilemint_stream stream, const tilemint_tensor* x,
                                              tilemint_expression predicate, const tilemint_tensor* out,
                                              const tilemint_find_options* options);
/* Like tilemint_prepare, for that call. The tensors' pointers count only by their alignment, and may be null. */
TILEMINT_API tilemint_status tilemint_find_if_prepare(tilemint_stream stream, const tilemint_tensor* x,
                                                      tilemint_expression predicate, const tilemint_tensor* out,
                                                      const tilemint_find_options* options, size_t* scratch_bytes);

#ifdef __cplusplus
}
#endif
/* NOLINTEND(modernize-*) */

#endif
