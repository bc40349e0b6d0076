/* Attention. Include tilemint/tilemint.h. */
#ifndef TILEMINT_C_ATTENTION_H
#define TILEMINT_C_ATTENTION_H

/* NOLINTBEGIN(modernize-*): this is C */
#include "tilemint/c/code.h"

#ifdef __cplusplus
extern "C" {
#endif

typedef struct tilemint_scoring_s* tilemint_scoring;

/* One of `score` and `mask` may be null. */
TILEMINT_API tilemint_status tilemint_scoring_create(const char* score, const char* mask,
                                                     const tilemint_code_options* options, tilemint_scoring* scoring);
TILEMINT_API void tilemint_scoring_destroy(tilemint_scoring scoring);

typedef struct tilemint_attention_options {
  size_t struct_size;
  const double* scale; /* on the host; null for 1 / sqrt(dim) */
  int64_t causal;
  int64_t window;
  double soft_cap;
  tilemint_scoring scoring;
  const tilemint_argument* extras;
  size_t extra_count;
  const tilemint_tensor* lse;
  const tilemint_tensor* query_offsets;
  const tilemint_tensor* key_offsets;
  const tilemint_tensor* key_lengths;
  const tilemint_tensor* page_table;
  void* scratch;
  size_t scratch_bytes;
  int32_t zero_outside;      /* with query_offsets, the rows of out that no sequence has get zeros */
  int32_t clear_lse_outside; /* those of lse get minus infinity */
} tilemint_attention_options;

/* q and out are [batch, heads, queries, dim]; k and v are [batch, kv_heads, keys, dim]. */
TILEMINT_API tilemint_status tilemint_attention(tilemint_stream stream, const tilemint_tensor* q,
                                                const tilemint_tensor* k, const tilemint_tensor* v,
                                                const tilemint_tensor* out, const tilemint_attention_options* options);
/* Like tilemint_gemm_prepare. */
TILEMINT_API tilemint_status tilemint_attention_prepare(tilemint_stream stream, const tilemint_tensor* q,
                                                        const tilemint_tensor* k, const tilemint_tensor* v,
                                                        const tilemint_tensor* out,
                                                        const tilemint_attention_options* options,
                                                        size_t* scratch_bytes);

/* `lse` may be null. */
TILEMINT_API tilemint_status tilemint_merge_attention(tilemint_stream stream, const tilemint_tensor* outs,
                                                      const tilemint_tensor* lses, const tilemint_tensor* out,
                                                      const tilemint_tensor* lse);

typedef struct tilemint_append_options {
  size_t struct_size;
  const tilemint_tensor* offsets;
  const tilemint_tensor* page_table;
} tilemint_append_options;

TILEMINT_API tilemint_status tilemint_append_kv(tilemint_stream stream, const tilemint_tensor* k,
                                                const tilemint_tensor* v, const tilemint_tensor* k_cache,
                                                const tilemint_tensor* v_cache, const tilemint_tensor* key_lengths,
                                                const tilemint_append_options* options);

#ifdef __cplusplus
}
#endif
/* NOLINTEND(modernize-*) */

#endif
