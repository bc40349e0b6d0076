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
} tilemint_rope_options;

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

#ifdef __cplusplus
}
#endif
/* NOLINTEND(modernize-*) */

#endif
