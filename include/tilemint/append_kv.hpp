// Written by scripts/generate from src/ops/append_kv/schema.toml. Do not edit.
// Appends to a KV cache.
#pragma once

#include <optional>
#include <span>

#include "tilemint/code.hpp"
#include "tilemint/problem.hpp"

namespace tilemint {

struct AppendOptions {
  /// [batch + 1]. Then k and v are [tokens, kv_heads, dim].
  std::optional<Tensor> offsets{};
  /// [batch, any]. Then the caches are [pages, kv_heads, page, dim].
  std::optional<Tensor> page_table{};
};

/// Writes k and v, [batch, kv_heads, tokens, dim], into caches of [batch, kv_heads, any, dim] as the last tokens of
/// their sequences. So `key_lengths` counts them already, as attention() will need it to.
TILEMINT_API void append_kv(StreamRef stream, const Tensor& k, const Tensor& v, const Tensor& k_cache,
                            const Tensor& v_cache, const Tensor& key_lengths, const AppendOptions& options = {});
/// The Problem of that call, to prepare or to ask for its scratch. Pointers count only by their alignment.
TILEMINT_API Problem append_kv_problem(const Tensor& k, const Tensor& v, const Tensor& k_cache, const Tensor& v_cache,
                                       const Tensor& key_lengths, const AppendOptions& options = {});

}  // namespace tilemint
