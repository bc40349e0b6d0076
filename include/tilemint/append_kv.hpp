// Written by scripts/generate from src/ops/append_kv/schema.toml. Do not edit.
// Writes to a KV cache.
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
  /// [batch]: each sequence's entry of the caches, or its row of the page table.
  std::optional<Tensor> cache_rows{};
  /// For a cache of fp8: f32 that broadcasts to [batch, kv_heads], by which k is divided.
  std::optional<Tensor> k_scale{};
  std::optional<Tensor> v_scale{};
  /// Scales that the host knows. They multiply the others.
  double k_scale_value = 1.0;
  double v_scale_value = 1.0;
};

struct ScatterOptions {
  /// For a cache of fp8: f32 that broadcasts to [kv_heads], by which k is divided.
  std::optional<Tensor> k_scale{};
  std::optional<Tensor> v_scale{};
  /// Scales that the host knows. They multiply the others.
  double k_scale_value = 1.0;
  double v_scale_value = 1.0;
};

/// Writes k and v, [batch, kv_heads, tokens, dim], into caches of [batch, kv_heads, any, dim] as the last tokens of
/// their sequences. So `key_lengths` counts them already, as attention() will need it to.
TILEMINT_API void append_kv(StreamRef stream, const Tensor& k, const Tensor& v, const Tensor& k_cache,
                            const Tensor& v_cache, const Tensor& key_lengths, const AppendOptions& options = {});
/// The Problem of that call, to prepare or to ask for its scratch. Pointers count only by their alignment.
TILEMINT_API Problem append_kv_problem(const Tensor& k, const Tensor& v, const Tensor& k_cache, const Tensor& v_cache,
                                       const Tensor& key_lengths, const AppendOptions& options = {});

/// Writes k and v, [tokens, kv_heads, dim], into caches of [pages, kv_heads, page, dim] by a slot mapping.
/// Token i goes to row slots[i] % page of page slots[i] / page, or nowhere if its slot, an i32 or i64, is negative.
TILEMINT_API void scatter_kv(StreamRef stream, const Tensor& k, const Tensor& v, const Tensor& k_cache,
                             const Tensor& v_cache, const Tensor& slots, const ScatterOptions& options = {});
/// The Problem of that call, to prepare or to ask for its scratch. Pointers count only by their alignment.
TILEMINT_API Problem scatter_kv_problem(const Tensor& k, const Tensor& v, const Tensor& k_cache, const Tensor& v_cache,
                                        const Tensor& slots, const ScatterOptions& options = {});

}  // namespace tilemint
