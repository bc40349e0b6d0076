// Written by scripts/generate from src/ops/rope/schema.toml. Do not edit.
// Rotary position embedding (RoPE). See docs/rope.md.
#pragma once

#include <optional>
#include <span>

#include "tilemint/code.hpp"
#include "tilemint/problem.hpp"

namespace tilemint {

struct RopeOptions {
  /// i32 or i64, [tokens] or [batch, tokens]: each token's row of the tables.
  std::optional<Tensor> positions{};
  /// Pair i is columns 2 i and 2 i + 1, as in GPT-J, and not i and i + pairs, as in Llama.
  bool interleaved = false;
  /// Turns the other way, which is also the backward pass.
  bool inverse = false;
};

struct RopeAppendOptions {
  /// As in rope().
  std::optional<Tensor> positions{};
  bool interleaved = false;
  /// [dim]. With k_weight, each head of q and k first goes through an RMSNorm.
  std::optional<Tensor> q_weight{};
  std::optional<Tensor> k_weight{};
  double eps = 1e-06;
  /// The norm multiplies by 1 + weight, as in Gemma.
  bool zero_centered = false;
  /// The rest are as in append_kv().
  std::optional<Tensor> offsets{};
  std::optional<Tensor> page_table{};
  std::optional<Tensor> cache_rows{};
  std::optional<Tensor> k_scale{};
  std::optional<Tensor> v_scale{};
  double k_scale_value = 1.0;
  double v_scale_value = 1.0;
};

/// Rotates the first 2 * pairs columns of each head of x, and copies the rest. out may be x.
/// x is [batch, heads, tokens, dim] or [tokens, heads, dim]. cos and sin are [rows, pairs]; or without positions,
/// [tokens, pairs] or [batch, tokens, pairs].
TILEMINT_API void rope(StreamRef stream, const Tensor& x, const Tensor& cos, const Tensor& sin, const Tensor& out,
                       const RopeOptions& options = {});
/// The Problem of that call, to prepare or to ask for its scratch. Pointers count only by their alignment.
TILEMINT_API Problem rope_problem(const Tensor& x, const Tensor& cos, const Tensor& sin, const Tensor& out,
                                  const RopeOptions& options = {});

/// In one launch: an optional QK-norm, rope() of q into out, and append_kv() of the rotated k and of v.
/// out may be q.
TILEMINT_API void rope_append_kv(StreamRef stream, const Tensor& q, const Tensor& k, const Tensor& v, const Tensor& cos,
                                 const Tensor& sin, const Tensor& k_cache, const Tensor& v_cache,
                                 const Tensor& key_lengths, const Tensor& out, const RopeAppendOptions& options = {});
/// The Problem of that call, to prepare or to ask for its scratch. Pointers count only by their alignment.
TILEMINT_API Problem rope_append_kv_problem(const Tensor& q, const Tensor& k, const Tensor& v, const Tensor& cos,
                                            const Tensor& sin, const Tensor& k_cache, const Tensor& v_cache,
                                            const Tensor& key_lengths, const Tensor& out,
                                            const RopeAppendOptions& options = {});

}  // namespace tilemint
