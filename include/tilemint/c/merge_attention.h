/* Written by scripts/generate from src/ops/merge_attention/schema.toml. Do not edit. */
/* Merges partial results of attention.
 * Include tilemint/tilemint.h. */
#ifndef TILEMINT_C_MERGE_ATTENTION_H
#define TILEMINT_C_MERGE_ATTENTION_H

/* NOLINTBEGIN(modernize-*): this is C */
#include "tilemint/c/code.h"

#ifdef __cplusplus
extern "C" {
#endif

/* Joins the results of the same queries over separate sets of keys into their result over all of them.
 * `outs` and `lses` are those results, stacked along a first dimension.
 * `lse` may be null. */
TILEMINT_API tilemint_status tilemint_merge_attention(tilemint_stream stream, const tilemint_tensor* outs,
                                                      const tilemint_tensor* lses, const tilemint_tensor* out,
                                                      const tilemint_tensor* lse);
/* Like tilemint_prepare, for that call. The tensors' pointers count only by their alignment, and may be null. */
TILEMINT_API tilemint_status tilemint_merge_attention_prepare(tilemint_stream stream, const tilemint_tensor* outs,
                                                              const tilemint_tensor* lses, const tilemint_tensor* out,
                                                              const tilemint_tensor* lse, size_t* scratch_bytes);

#ifdef __cplusplus
}
#endif
/* NOLINTEND(modernize-*) */

#endif
