/* Written by scripts/generate from src/ops/rope/schema.toml. Do not edit. */
/* Rotary position embedding (RoPE). See docs/rope.md.
 * Include tilemint/tilemint.h. */
#ifndef TILEMINT_C_ROPE_H
#define TILEMINT_C_ROPE_H

/* NOLINTBEGIN(modernize-*): this is C */
#include "tilemint/c/code.h"

#ifdef __cplusplus
extern "C" {
#endif

typedef struct tilemint_rope_options {
  size_t struct_size;
  /* i32 or i64, [tokens] or [batch, tokens]: each token's row of the tables. */
  const tilemint_tensor* positions;
  /* Pair i is columns 2 i and 2 i + 1, as in GPT-J, and not i and i + pairs, as in Llama. */
  int64_t interleaved;
  /* Turns the other way, which is also the backward pass. */
  int64_t inverse;
} tilemint_rope_options;

typedef struct tilemint_rope_append_options {
  size_t struct_size;
  /* As in rope(). */
  const tilemint_tensor* positions;
  int64_t interleaved;
  /* [dim]. With k_weight, each head of q and k first goes through an RMSNorm. */
  const tilemint_tensor* q_weight;
  const tilemint_tensor* k_weight;
  /* On the host, or null. 1e-06 by default. */
  const double* eps;
  /* The norm multiplies by 1 + weight, as in Gemma. */
  int64_t zero_centered;
  /* The rest are as in append_kv(). */
  const tilemint_tensor* offsets;
  const tilemint_tensor* page_table;
  const tilemint_tensor* cache_rows;
  const tilemint_tensor* k_scale;
  const tilemint_tensor* v_scale;
  /* On the host, or null. 1.0 by default. */
  const double* k_scale_value;
  /* On the host, or null. 1.0 by default. */
  const double* v_scale_value;
} tilemint_rope_append_options;

/* Rotates the first 2 * pairs columns of each head of x, and copies the rest. out may be x.
 * x is [batch, heads, tokens, dim] or [tokens, heads, dim]. cos and sin are [rows, pairs]; or without positions,
 * [tokens, pairs] or [batch, tokens, pairs]. */
TILEMINT_API tilemint_status tilemint_rope(tilemint_stream stream, const tilemint_tensor* x, const tilemint_tensor* cos,
                                           const tilemint_tensor* sin, const tilemint_tensor* out,
                                           const tilemint_rope_options* options);
/* Like tilemint_prepare, for that call. The tensors' pointers count only by their alignment, and may be null. */
TILEMINT_API tilemint_status tilemint_rope_prepare(tilemint_stream stream, const tilemint_tensor* x,
                                                   const tilemint_tensor* cos, const tilemint_tensor* sin,
                                                   const tilemint_tensor* out, const tilemint_rope_options* options,
                                                   size_t* scratch_bytes);

/* In one launch: an optional QK-norm, rope() of q into out, and append_kv() of the rotated k and of v.
 * out may be q. */
TILEMINT_API tilemint_status tilemint_rope_append_kv(tilemint_stream stream, const tilemint_tensor* q,
                                                     const tilemint_tensor* k, const tilemint_tensor* v,
                                                     const tilemint_tensor* cos, const tilemint_tensor* sin,
                                                     const tilemint_tensor* k_cache, const tilemint_tensor* v_cache,
                                                     const tilemint_tensor* key_lengths, const tilemint_tensor* out,
                                                     const tilemint_rope_append_options* options);
/* Like tilemint_prepare, for that call. The tensors' pointers count only by their alignment, and may be null. */
TILEMINT_API tilemint_status tilemint_rope_append_kv_prepare(
    tilemint_stream stream, const tilemint_tensor* q, const tilemint_tensor* k, const tilemint_tensor* v,
    const tilemint_tensor* cos, const tilemint_tensor* sin, const tilemint_tensor* k_cache,
    const tilemint_tensor* v_cache, const tilemint_tensor* key_lengths, const tilemint_tensor* out,
    const tilemint_rope_append_options* options, size_t* scratch_bytes);

#ifdef __cplusplus
}
#endif
/* NOLINTEND(modernize-*) */

#endif
