// Written by scripts/generate from src/ops/attention/schema.toml. Do not edit.
// Attention: dense, varlen or over a paged KV cache.
#pragma once

#include <optional>
#include <span>

#include "tilemint/code.hpp"
#include "tilemint/problem.hpp"

namespace tilemint {

/// A score is scale * (query . key), then capped, then given to the Scoring. In each sequence, the last query has the
/// position of the last key. Offsets, lengths and tables are i32 on the device, and the host never reads them.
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
};

/// Queues out = softmax(scores) * v. q and out are [batch, heads, queries, dim], and k and v are
/// [batch, kv_heads, keys, dim], with any strides. A query that sees no key gets zeros. See docs/attention.md.
TILEMINT_API void attention(StreamRef stream, const Tensor& q, const Tensor& k, const Tensor& v, const Tensor& out,
                            const AttentionOptions& options = {});
/// The Problem of that call, to prepare or to ask for its scratch. Pointers count only by their alignment.
TILEMINT_API Problem attention_problem(const Tensor& q, const Tensor& k, const Tensor& v, const Tensor& out,
                                       const AttentionOptions& options = {});

}  // namespace tilemint
