/* Written by scripts/generate from src/ops/append_kv/schema.toml. Do not edit. */
/* Appends to a KV cache.
 * Include tilemint/tilemint.h. */
#ifndef TILEMINT_C_APPEND_KV_H
#define TILEMINT_C_APPEND_KV_H

/* NOLINTBEGIN(modernize-*): this is C */
#include "tilemint/c/code.h"

#ifdef __cplusplus
extern "C" {
#endif

typedef struct tilemint_append_options {
  size_t struct_size;
  /* [batch + 1]. Then k and v are [tokens, kv_heads, dim]. */
  const tilemint_tensor* offsets;
  /* [batch, any]. Then the caches are [pages, kv_heads, page, dim]. */
  const tilemint_tensor* page_table;
} tilemint_append_options;

/* Writes k and v, [batch, kv_heads, tokens, dim], into caches of [batch, kv_heads, any, dim] as the last tokens of
 * their sequences. So `key_lengths` counts them already, as attention() will need it to. */
TILEMINT_API tilemint_status tilemint_append_kv(tilemint_stream stream, const tilemint_tensor* k,
                                                const tilemint_tensor* v, const tilemint_tensor* k_cache,
                                                const tilemint_tensor* v_cache, const tilemint_tensor* key_lengths,
                                                const tilemint_append_options* options);
/* Like tilemint_prepare, for that call. The tensors' pointers count only by their alignment, and may be null. */
TILEMINT_API tilemint_status tilemint_append_kv_prepare(tilemint_stream stream, const tilemint_tensor* k,
                                                        const tilemint_tensor* v, const tilemint_tensor* k_cache,
                                                        const tilemint_tensor* v_cache,
                                                        const tilemint_tensor* key_lengths,
                                                        const tilemint_append_options* options, size_t* scratch_bytes);

#ifdef __cplusplus
}
#endif
/* NOLINTEND(modernize-*) */

#endif
