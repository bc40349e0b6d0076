// Written by scripts/generate from src/ops/attention/schema.toml. Do not edit.
// Attention: dense, varlen or over a paged KV cache.
#pragma once

#include <optional>
#include <span>

#include "tilemint/code.hpp"
#include "tilemint/problem.hpp"

namespace tilemint {

/// Where a sequence's queries stand among its keys.
enum class QueryAlignment : std::uint8_t {
  bottom_right,  ///< The last query has the position of the last key.
  top_left,      ///< The first has that of the first, as with PyTorch's is_causal.
};

/// A score is scale * (query . key), then capped, biased by ALiBi, given to the Scoring, and masked.
/// Offsets, lengths and tables are i32 on the device, and the host never reads them.
/// Bad ones give NaN, and the next call or wait on the device fails.
struct AttentionOptions {
  /// 1 / sqrt(dim) by default.
  std::optional<double> scale{};
  /// A query sees no key after its position.
  bool causal = false;
  /// A sliding window: unless it is 0, a query sees only keys less than this far from it.
  std::int64_t window = 0;
  /// Unless it is 0, a score becomes soft_cap * tanh(score / soft_cap).
  double soft_cap = 0;
  std::optional<Scoring> scoring{};
  /// A number or a tensor for each name of the Scoring.
  std::span<const Argument> extras{};
  /// Gets each query's log-sum-exp: f32, with the extents of out but its last.
  std::optional<Tensor> lse{};
  /// [batch + 1]. Then q and out are [tokens, heads, dim].
  std::optional<Tensor> query_offsets{};
  /// [batch + 1]. Then k and v are [tokens, kv_heads, dim].
  std::optional<Tensor> key_offsets{};
  /// [batch]: how many of its keys each sequence uses.
  std::optional<Tensor> key_lengths{};
  /// [batch, any]. Then k and v are [pages, kv_heads, page, dim].
  std::optional<Tensor> page_table{};
  Scratch scratch{};
  /// With query_offsets, the rows of out that no sequence has get zeros.
  bool zero_outside = false;
  /// Those of lse get minus infinity.
  bool clear_lse_outside = false;
  /// Like window, for the keys before a query's position alone.
  std::int64_t window_left = 0;
  /// The same for those after it.
  std::int64_t window_right = 0;
  /// Unless it is 0, positions form chunks of this size, and a query sees only its own.
  std::int64_t chunk = 0;
  QueryAlignment alignment = QueryAlignment::bottom_right;
  /// It broadcasts to [batch, heads, queries, keys]: bool, which is true for what is seen, or floats to add.
  std::optional<Tensor> mask{};
  /// Of bool, with one element for each mask_block queries and keys.
  std::optional<Tensor> block_mask{};
  /// A multiple of 16; 128 if it is 0.
  std::int64_t mask_block = 0;
  /// [heads]: the score of one more key, whose value is zero.
  std::optional<Tensor> sinks{};
  /// f32, [heads] or [batch, heads]. A score loses that much for each step of distance.
  std::optional<Tensor> alibi_slopes{};
  /// For fp8: f32 that broadcasts to [batch, kv_heads], by which q is multiplied.
  std::optional<Tensor> q_scale{};
  std::optional<Tensor> k_scale{};
  std::optional<Tensor> v_scale{};
  /// Scales that the host knows. They multiply the others.
  double q_scale_value = 1.0;
  double k_scale_value = 1.0;
  double v_scale_value = 1.0;
  /// [batch]: each sequence's entry of k and v, or its row of the page table.
  std::optional<Tensor> cache_rows{};
  /// [batch]: so many of a sequence's first keys are hidden. Its length counts them.
  std::optional<Tensor> left_padding{};
  /// A query's result does not depend on what else the call holds.
  bool batch_invariant = false;
  /// What a call with the same lengths saved, which spares this one some work.
  std::optional<Tensor> schedule{};
  /// Gets that: i64, with at least 2048 elements.
  std::optional<Tensor> save_schedule{};
  /// The share of the softmax's weights that become zero. The others are divided by 1 - dropout.
  double dropout = 0;
  /// One i64, which chooses those. Dropout needs it, or seed_value, or both, which are added.
  std::optional<Tensor> seed{};
  std::optional<std::int64_t> seed_value{};
};

/// Those that attention() has too must be as they were in that call.
struct AttentionBackwardOptions {
  std::optional<double> scale{};
  bool causal = false;
  std::int64_t window = 0;
  std::int64_t window_left = 0;
  std::int64_t window_right = 0;
  std::int64_t chunk = 0;
  QueryAlignment alignment = QueryAlignment::bottom_right;
  double soft_cap = 0;
  std::optional<Tensor> query_offsets{};
  std::optional<Tensor> key_offsets{};
  std::optional<Tensor> key_lengths{};
  std::optional<Tensor> left_padding{};
  std::optional<Tensor> mask{};
  std::optional<Tensor> block_mask{};
  std::int64_t mask_block = 0;
  std::optional<Tensor> sinks{};
  std::optional<Tensor> alibi_slopes{};
  double dropout = 0;
  std::optional<Tensor> seed{};
  std::optional<std::int64_t> seed_value{};
  /// The gradient of lse, if that was used too.
  std::optional<Tensor> grad_lse{};
  std::optional<Tensor> grad_sinks{};
  /// Adds the parts of grad_q as they come. That is a little faster, but its low bits vary from run to run.
  bool any_order = false;
  Scratch scratch{};
};

/// Queues out = softmax(scores) * v. q and out are [batch, heads, queries, dim], and k and v are
/// [batch, kv_heads, keys, dim], with any strides; v and out may have another last extent. A query that sees no key
/// gets zeros. See docs/attention.md.
TILEMINT_API void attention(StreamRef stream, const Tensor& q, const Tensor& k, const Tensor& v, const Tensor& out,
                            const AttentionOptions& options = {});
/// The Problem of that call, to prepare or to ask for its scratch. Pointers count only by their alignment.
TILEMINT_API Problem attention_problem(const Tensor& q, const Tensor& k, const Tensor& v, const Tensor& out,
                                       const AttentionOptions& options = {});

/// Queues the gradients of attention(), from that of its result, and from that call's out and lse. Each
/// gradient has the extents and the type of its tensor. See docs/training.md.
TILEMINT_API void attention_backward(StreamRef stream, const Tensor& grad_out, const Tensor& q, const Tensor& k,
                                     const Tensor& v, const Tensor& out, const Tensor& lse, const Tensor& grad_q,
                                     const Tensor& grad_k, const Tensor& grad_v,
                                     const AttentionBackwardOptions& options = {});
/// The Problem of that call, to prepare or to ask for its scratch. Pointers count only by their alignment.
TILEMINT_API Problem attention_backward_problem(const Tensor& grad_out, const Tensor& q, const Tensor& k,
                                                const Tensor& v, const Tensor& out, const Tensor& lse,
                                                const Tensor& grad_q, const Tensor& grad_k, const Tensor& grad_v,
                                                const AttentionBackwardOptions& options = {});

}  // namespace tilemint
