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
};

/// Rotates the first 2 * pairs columns of each head of x, and copies the rest. out may be x.
/// x is [batch, heads, tokens, dim] or [tokens, heads, dim]. cos and sin are [rows, pairs]; or without positions,
/// [tokens, pairs] or [batch, tokens, pairs].
TILEMINT_API void rope(StreamRef stream, const Tensor& x, const Tensor& cos, const Tensor& sin, const Tensor& out,
                       const RopeOptions& options = {});
/// The Problem of that call, to prepare or to ask for its scratch. Pointers count only by their alignment.
TILEMINT_API Problem rope_problem(const Tensor& x, const Tensor& cos, const Tensor& sin, const Tensor& out,
                                  const RopeOptions& options = {});

}  // namespace tilemint
