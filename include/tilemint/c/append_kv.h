/* Written by scripts/generate from src/ops/append_kv/schema.toml. Do not edit. */
/* Writes to a KV cache.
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
  /* [batch]: each sequence's entry of the caches, or its row of the page table. */
  const tilemint_tensor* cache_rows;
  /* For a cache of fp8: f32 that broadcasts to [batch, kv_heads], by which k is divided. */
  const tilemint_tensor* k_scale;
  const tilemint_tensor* v_scale;
  /* On the host, or null. Scales that the host knows. They multiply the others. */
  const double* k_scale_value;
  /* On the host, or null. 1.0 by default. */
  const double* v_scale_value;
} tilemint_append_options;

typedef struct tilemint_scatter_options {
  size_t struct_size;
  /* For a cache of fp8: f32 that broadcasts to [kv_heads], by which k is divided. */
  const tilemint_tensor* k_scale;
  const tilemint_tensor* v_scale;
  /* On the host, or null. Scales that the host knows. They multiply the others. */
  const double* k_scale_value;
  /* On the host, or null. 1.0 by default. */
  const double* v_scale_value;
} tilemint_scatter_options;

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

/* Writes k and v, [tokens, kv_heads, dim], into caches of [pages, kv_heads, page, dim] by a slot mapping.
 * Token i goes to row slots[i] % page of page slots[i] / page, or nowhere if its slot, an i32 or i64, is negative. */
TILEMINT_API tilemint_status tilemint_scatter_kv(tilemint_stream stream, const tilemint_tensor* k,
                                                 const tilemint_tensor* v, const tilemint_tensor* k_cache,
                                                 const tilemint_tensor* v_cache, const tilemint_tensor* slots,
                                                 const tilemint_scatter_options* options);
/* Like tilemint_prepare, for that call. The tensors' pointers count only by their alignment, and may be null. */
TILEMINT_API tilemint_status tilemint_scatter_kv_prepare(tilemint_stream stream, const tilemint_tensor* k,
                                                         const tilemint_tensor* v, const tilemint_tensor* k_cache,
                                                         const tilemint_tensor* v_cache, const tilemint_tensor* slots,
                                                         const tilemint_scatter_options* options,
                                                         size_t* scratch_bytes);

#ifdef __cplusplus
}
#endif
/* NOLINTEND(modernize-*) */

#endif
