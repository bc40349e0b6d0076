/* Written by scripts/generate from src/ops/moe/schema.toml. Do not edit. */
/* A whole mixture-of-experts layer. See docs/moe.md.
 * Include tilemint/tilemint.h. */
#ifndef TILEMINT_C_MOE_H
#define TILEMINT_C_MOE_H

/* NOLINTBEGIN(modernize-*): this is C */
#include "tilemint/c/code.h"

#ifdef __cplusplus
extern "C" {
#endif

/* What makes an expert's score from its logit. */
enum { TILEMINT_ROUTER_SOFTMAX = 0, TILEMINT_ROUTER_SIGMOID = 1 };

enum { TILEMINT_EXPERT_SILU = 0, TILEMINT_EXPERT_GELU = 1, TILEMINT_EXPERT_GELU_TANH = 2, TILEMINT_EXPERT_RELU = 3 };

typedef struct tilemint_moe_options {
  size_t struct_size;
  /* Like up. The experts then compute down(activation(gate(x)) * up(x)). */
  const tilemint_tensor* gate;
  /* The experts of each token. With expert_ids it may be left out. */
  int64_t top_k;
  int64_t scoring;
  /* Divides the chosen scores by their sum. */
  int64_t keep_scores;
  /* [experts]. It is added to the scores for the choice, but not to the weights. */
  const tilemint_tensor* router_bias;
  /* The experts fall into so many groups, */
  int64_t groups;
  /* and a token takes its experts from the best so many. */
  int64_t top_groups;
  /* On the host, or null. The weights are multiplied by it. */
  const double* routed_scale;
  /* Ready-made routing: [tokens, top_k], with -1 for none. router_logits then has their weights. */
  const tilemint_tensor* expert_ids;
  /* With expert_ids, how many there are in all, if that is more than the local ones. */
  int64_t experts;
  /* On the host, or null. The number of the first of these experts. The others' shares are left out. */
  const int64_t* first_expert;
  int64_t activation;
  /* up, and its bias, have the gate in their even rows and up in their odd ones. */
  int64_t interleaved;
  /* [local experts, intermediate] */
  const tilemint_tensor* up_bias;
  const tilemint_tensor* gate_bias;
  /* [local experts, hidden] */
  const tilemint_tensor* down_bias;
  /* gate is cut to at most this, and up to within plus and minus this. */
  double gate_limit;
  /* On the host, or null. silu is gate * sigmoid(gate_alpha * gate). */
  const double* gate_alpha;
  /* It is added to up, after the limit. */
  double up_offset;
  /* Of weights of e4m3: an f32 for each block of 128x128. */
  const tilemint_tensor* up_scale;
  const tilemint_tensor* gate_scale;
  const tilemint_tensor* down_scale;
  /* The code of a WeightLayout, if up and the gate are packed. */
  int64_t up_weights;
  int64_t down_weights;
  /* Like out, to which it is added. */
  const tilemint_tensor* residual;
  void* scratch;
  size_t scratch_bytes;
} tilemint_moe_options;

/* Those that MoeOptions has too must be as they were in the forward pass. A gradient is computed if it is given, and
 * has the extents and the type of its tensor. Packed weights have none. */
typedef struct tilemint_moe_backward_options {
  size_t struct_size;
  const tilemint_tensor* gate;
  int64_t top_k;
  int64_t scoring;
  int64_t keep_scores;
  const tilemint_tensor* router_bias;
  int64_t groups;
  int64_t top_groups;
  /* On the host, or null. 1.0 by default. */
  const double* routed_scale;
  const tilemint_tensor* expert_ids;
  int64_t experts;
  /* On the host, or null. None by default. */
  const int64_t* first_expert;
  int64_t activation;
  int64_t interleaved;
  const tilemint_tensor* up_bias;
  const tilemint_tensor* gate_bias;
  const tilemint_tensor* down_bias;
  double gate_limit;
  /* On the host, or null. 1.0 by default. */
  const double* gate_alpha;
  double up_offset;
  int64_t up_weights;
  int64_t down_weights;
  const tilemint_tensor* grad_x;
  const tilemint_tensor* grad_router_logits;
  const tilemint_tensor* grad_up;
  const tilemint_tensor* grad_down;
  const tilemint_tensor* grad_gate;
  const tilemint_tensor* grad_up_bias;
  const tilemint_tensor* grad_gate_bias;
  const tilemint_tensor* grad_down_bias;
  void* scratch;
  size_t scratch_bytes;
} tilemint_moe_backward_options;

/* Queues out[token] = the weighted sum of its experts' results for x[token]. x and out are [tokens, hidden],
 * router_logits is [tokens, experts], up [local experts, intermediate, hidden], and down [local experts, hidden,
 * intermediate]. */
TILEMINT_API tilemint_status tilemint_moe(tilemint_stream stream, const tilemint_tensor* x,
                                          const tilemint_tensor* router_logits, const tilemint_tensor* up,
                                          const tilemint_tensor* down, const tilemint_tensor* out,
                                          const tilemint_moe_options* options);
/* Like tilemint_prepare, for that call. The tensors' pointers count only by their alignment, and may be null. */
TILEMINT_API tilemint_status tilemint_moe_prepare(tilemint_stream stream, const tilemint_tensor* x,
                                                  const tilemint_tensor* router_logits, const tilemint_tensor* up,
                                                  const tilemint_tensor* down, const tilemint_tensor* out,
                                                  const tilemint_moe_options* options, size_t* scratch_bytes);

/* Queues the gradients of moe(), from that of its result. It routes the tokens again. See docs/training.md. */
TILEMINT_API tilemint_status tilemint_moe_backward(tilemint_stream stream, const tilemint_tensor* grad_out,
                                                   const tilemint_tensor* x, const tilemint_tensor* router_logits,
                                                   const tilemint_tensor* up, const tilemint_tensor* down,
                                                   const tilemint_moe_backward_options* options);
/* Like tilemint_prepare, for that call. The tensors' pointers count only by their alignment, and may be null. */
TILEMINT_API tilemint_status tilemint_moe_backward_prepare(tilemint_stream stream, const tilemint_tensor* grad_out,
                                                           const tilemint_tensor* x,
                                                           const tilemint_tensor* router_logits,
                                                           const tilemint_tensor* up, const tilemint_tensor* down,
                                                           const tilemint_moe_backward_options* options,
                                                           size_t* scratch_bytes);

#ifdef __cplusplus
}
#endif
/* NOLINTEND(modernize-*) */

#endif
