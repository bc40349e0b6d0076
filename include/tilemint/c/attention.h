/* Written by scripts/generate from src/ops/attention/schema.toml. Do not edit. */
/* Attention: dense, varlen or over a paged KV cache.
 * Include tilemint/tilemint.h. */
#ifndef TILEMINT_C_ATTENTION_H
#define TILEMINT_C_ATTENTION_H

/* NOLINTBEGIN(modernize-*): this is C */
#include "tilemint/c/code.h"

#ifdef __cplusplus
extern "C" {
#endif

/* Where a sequence's queries stand among its keys. */
enum { TILEMINT_ALIGN_BOTTOM_RIGHT = 0, TILEMINT_ALIGN_TOP_LEFT = 1 };

/* A score is scale * (query . key), then capped, biased by ALiBi, given to the Scoring, and masked.
 * Offsets, lengths and tables are i32 on the device, and the host never reads them.
 * Bad ones give NaN, and the next call or wait on the device fails. */
typedef struct tilemint_attention_options {
  size_t struct_size;
  /* On the host, or null. 1 / sqrt(dim) by default. */
  const double* scale;
  /* A query sees no key after its position. */
  int64_t causal;
  /* A sliding window: unless it is 0, a query sees only keys less than this far from it. */
  int64_t window;
  /* Unless it is 0, a score becomes soft_cap * tanh(score / soft_cap). */
  double soft_cap;
  tilemint_scoring scoring;
  /* A number or a tensor for each name of the Scoring. */
  const tilemint_argument* extras;
  size_t extra_count;
  /* Gets each query's log-sum-exp: f32, with the extents of out but its last. */
  const tilemint_tensor* lse;
  /* [batch + 1]. Then q and out are [tokens, heads, dim]. */
  const tilemint_tensor* query_offsets;
  /* [batch + 1]. Then k and v are [tokens, kv_heads, dim]. */
  const tilemint_tensor* key_offsets;
  /* [batch]: how many of its keys each sequence uses. */
  const tilemint_tensor* key_lengths;
  /* [batch, any]. Then k and v are [pages, kv_heads, page, dim]. */
  const tilemint_tensor* page_table;
  void* scratch;
  size_t scratch_bytes;
  /* With query_offsets, the rows of out that no sequence has get zeros. */
  int32_t zero_outside;
  /* Those of lse get minus infinity. */
  int32_t clear_lse_outside;
  /* Like window, for the keys before a query's position alone. */
  int64_t window_left;
  /* The same for those after it. */
  int64_t window_right;
  /* Unless it is 0, positions form chunks of this size, and a query sees only its own. */
  int64_t chunk;
  int64_t alignment;
  /* It broadcasts to [batch, heads, queries, keys]: bool, which is true for what is seen, or floats to add. */
  const tilemint_tensor* mask;
  /* Of bool, with one element for each mask_block queries and keys. */
  const tilemint_tensor* block_mask;
  /* A multiple of 16; 128 if it is 0. */
  int64_t mask_block;
  /* [heads]: the score of one more key, whose value is zero. */
  const tilemint_tensor* sinks;
  /* f32, [heads] or [batch, heads]. A score loses that much for each step of distance. */
  const tilemint_tensor* alibi_slopes;
  /* For fp8: f32 that broadcasts to [batch, kv_heads], by which q is multiplied. */
  const tilemint_tensor* q_scale;
  const tilemint_tensor* k_scale;
  const tilemint_tensor* v_scale;
  /* On the host, or null. Scales that the host knows. They multiply the others. */
  const double* q_scale_value;
  /* On the host, or null. 1.0 by default. */
  const double* k_scale_value;
  /* On the host, or null. 1.0 by default. */
  const double* v_scale_value;
  /* [batch]: each sequence's entry of k and v, or its row of the page table. */
  const tilemint_tensor* cache_rows;
  /* [batch]: so many of a sequence's first keys are hidden. Its length counts them. */
  const tilemint_tensor* left_padding;
  /* A query's result does not depend on what else the call holds. */
  int64_t batch_invariant;
  /* What a call with the same lengths saved, which spares this one some work. */
  const tilemint_tensor* schedule;
  /* Gets that: i64, with at least 2048 elements. */
  const tilemint_tensor* save_schedule;
  /* The share of the softmax's weights that become zero. The others are divided by 1 - dropout. */
  double dropout;
  /* One i64, which chooses those. Dropout needs it, or seed_value, or both, which are added. */
  const tilemint_tensor* seed;
  /* On the host, or null. None by default. */
  const int64_t* seed_value;
} tilemint_attention_options;

/* Those that attention() has too must be as they were in that call. */
typedef struct tilemint_attention_backward_options {
  size_t struct_size;
  /* On the host, or null. None by default. */
  const double* scale;
  int64_t causal;
  int64_t window;
  int64_t window_left;
  int64_t window_right;
  int64_t chunk;
  int64_t alignment;
  double soft_cap;
  const tilemint_tensor* query_offsets;
  const tilemint_tensor* key_offsets;
  const tilemint_tensor* key_lengths;
  const tilemint_tensor* left_padding;
  const tilemint_tensor* mask;
  const tilemint_tensor* block_mask;
  int64_t mask_block;
  const tilemint_tensor* sinks;
  const tilemint_tensor* alibi_slopes;
  double dropout;
  const tilemint_tensor* seed;
  /* On the host, or null. None by default. */
  const int64_t* seed_value;
  /* The gradient of lse, if that was used too. */
  const tilemint_tensor* grad_lse;
  const tilemint_tensor* grad_sinks;
  /* Adds the parts of grad_q as they come. That is a little faster, but its low bits vary from run to run. */
  int64_t any_order;
  void* scratch;
  size_t scratch_bytes;
} tilemint_attention_backward_options;

/* Queues out = softmax(scores) * v. q and out are [batch, heads, queries, dim], and k and v are
 * [batch, kv_heads, keys, dim], with any strides; v and out may have another last extent. A query that sees no key gets
 * zeros. See docs/attention.md. */
TILEMINT_API tilemint_status tilemint_attention(tilemint_stream stream, const tilemint_tensor* q,
                                                const tilemint_tensor* k, const tilemint_tensor* v,
                                                const tilemint_tensor* out, const tilemint_attention_options* options);
/* Like tilemint_prepare, for that call. The tensors' pointers count only by their alignment, and may be null. */
TILEMINT_API tilemint_status tilemint_attention_prepare(tilemint_stream stream, const tilemint_tensor* q,
                                                        const tilemint_tensor* k, const tilemint_tensor* v,
                                                        const tilemint_tensor* out,
                                                        const tilemint_attention_options* options,
                                                        size_t* scratch_bytes);

/* Queues the gradients of attention(), from that of its result, and from that call's out and lse. Each
 * gradient has the extents and the type of its tensor. See docs/training.md. */
TILEMINT_API tilemint_status tilemint_attention_backward(tilemint_stream stream, const tilemint_tensor* grad_out,
                                                         const tilemint_tensor* q, const tilemint_tensor* k,
                                                         const tilemint_tensor* v, const tilemint_tensor* out,
                                                         const tilemint_tensor* lse, const tilemint_tensor* grad_q,
                                                         const tilemint_tensor* grad_k, const tilemint_tensor* grad_v,
                                                         const tilemint_attention_backward_options* options);
/* Like tilemint_prepare, for that call. The tensors' pointers count only by their alignment, and may be null. */
TILEMINT_API tilemint_status tilemint_attention_backward_prepare(
    tilemint_stream stream, const tilemint_tensor* grad_out, const tilemint_tensor* q, const tilemint_tensor* k,
    const tilemint_tensor* v, const tilemint_tensor* out, const tilemint_tensor* lse, const tilemint_tensor* grad_q,
    const tilemint_tensor* grad_k, const tilemint_tensor* grad_v, const tilemint_attention_backward_options* options,
    size_t* scratch_bytes);

#ifdef __cplusplus
}
#endif
/* NOLINTEND(modernize-*) */

#endif
