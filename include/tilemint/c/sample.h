/* Written by scripts/generate from src/ops/sample/schema.toml. Do not edit. */
/* Draws tokens from a model's logits. See docs/sampling.md.
 * Include tilemint/tilemint.h. */
#ifndef TILEMINT_C_SAMPLE_H
#define TILEMINT_C_SAMPLE_H

/* NOLINTBEGIN(modernize-*): this is C */
#include "tilemint/c/code.h"

#ifdef __cplusplus
extern "C" {
#endif

typedef struct tilemint_sample_options {
  size_t struct_size;
  /* f32. These five tensors have one element, or one for each row. */
  const tilemint_tensor* temperature;
  /* i32 or i64. */
  const tilemint_tensor* top_k;
  /* f32. */
  const tilemint_tensor* top_p;
  /* f32. */
  const tilemint_tensor* min_p;
  /* i64. Without any seed, each call takes one from the GPU's clock. */
  const tilemint_tensor* seed;
  /* i64, shaped like those. It selects the random numbers, and the call adds 1 to it. */
  const tilemint_tensor* counter;
  /* f32, like out. Gets each token's log-softmax, before the temperature and the filters. */
  const tilemint_tensor* logprobs;
  /* On the host, or null. In place of the tensors, these give all rows one value. A temperature of 0 is greedy. */
  const double* temperature_value;
  int64_t top_k_value;
  /* On the host, or null. 1.0 by default. */
  const double* top_p_value;
  double min_p_value;
  /* On the host, or null. None by default. */
  const int64_t* seed_value;
} tilemint_sample_options;

/* out, of i64 or i32, gets a token for each row of logits, [rows, vocab] or [vocab]. It is drawn from
 * softmax(logits / temperature), cut by top_k, then top_p, then min_p. */
TILEMINT_API tilemint_status tilemint_sample(tilemint_stream stream, const tilemint_tensor* logits,
                                             const tilemint_tensor* out, const tilemint_sample_options* options);
/* Like tilemint_prepare, for that call. The tensors' pointers count only by their alignment, and may be null. */
TILEMINT_API tilemint_status tilemint_sample_prepare(tilemint_stream stream, const tilemint_tensor* logits,
                                                     const tilemint_tensor* out, const tilemint_sample_options* options,
                                                     size_t* scratch_bytes);

#ifdef __cplusplus
}
#endif
/* NOLINTEND(modernize-*) */

#endif
