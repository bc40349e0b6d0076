/* Written by scripts/generate from src/ops/top_k/schema.toml. Do not edit. */
/* Selection. In its order, zeros are equal and NaN is the greatest. See docs/search.md.
 * Include tilemint/tilemint.h. */
#ifndef TILEMINT_C_TOP_K_H
#define TILEMINT_C_TOP_K_H

/* NOLINTBEGIN(modernize-*): this is C */
#include "tilemint/c/code.h"

#ifdef __cplusplus
extern "C" {
#endif

typedef struct tilemint_top_k_options {
  size_t struct_size;
  int64_t smallest;
  /* Unsorted results are in an unspecified order, but the same on every run. */
  int64_t unsorted;
  void* scratch;
  size_t scratch_bytes;
} tilemint_top_k_options;

/* The first k of each row in that order, where k is the last extent of `values` and `indices` (i64 or i32). Among
 * equal elements the lowest index comes first. */
TILEMINT_API tilemint_status tilemint_top_k(tilemint_stream stream, const tilemint_tensor* x,
                                            const tilemint_tensor* values, const tilemint_tensor* indices,
                                            const tilemint_top_k_options* options);
/* Like tilemint_prepare, for that call. The tensors' pointers count only by their alignment, and may be null. */
TILEMINT_API tilemint_status tilemint_top_k_prepare(tilemint_stream stream, const tilemint_tensor* x,
                                                    const tilemint_tensor* values, const tilemint_tensor* indices,
                                                    const tilemint_top_k_options* options, size_t* scratch_bytes);

#ifdef __cplusplus
}
#endif
/* NOLINTEND(modernize-*) */

#endif
