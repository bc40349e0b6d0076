// The tensors of one attention on the host, and a reference for every element of its results.
#pragma once

#include <cmath>
#include <functional>
#include <optional>

#include "support/array.hpp"

namespace test {

struct AttentionShape {
  std::int64_t batch = 1;
  std::int64_t heads = 1;
  std::int64_t kv_heads = heads;
  std::int64_t queries = 1;  ///< The most of any sequence.
  std::int64_t keys = queries;
  std::int64_t dim = 64;
  DType dtype = DType::bf16;
  DType out = dtype;
  bool causal = false;
  std::int64_t window = 0;
  float soft_cap = 0;
  float scale = 1 / std::sqrt(static_cast<float>(dim));
  bool ragged_queries = false;
  bool ragged_keys = false;
  bool has_lengths = false;
  std::int64_t page = 0;
  bool any_layout = false;  ///< Strides and alignment are left to chance.
  bool clears_outside = false;
  std::int64_t value_dim = dim;
  bool values_in_keys = false;
  DType cache = dtype;  ///< One of fp8 has scales.
  std::int64_t window_left = 0;
  std::int64_t window_right = 0;
  std::int64_t chunk = 0;
  bool top_left = false;
  bool has_cache_rows = false;
  bool has_left_padding = false;
  bool alibi = false;
  std::optional<DType> sinks{};
  std::optional<DType> mask{};
  std::int64_t mask_block = 0;
  bool mask_of_keys = false;  ///< The masks are the same for all heads and queries.
  bool batch_invariant = false;

  [[nodiscard]] bool has_scales() const { return cache == DType::e4m3 || cache == DType::e5m2; }
  [[nodiscard]] bool has_fp8_queries() const { return has_scales() && dtype == cache; }
};

/// Where a score belongs.
struct ScoreAt {
  std::int64_t batch = 0, head = 0, query = 0, key = 0, query_length = 0, key_length = 0;
};

/// Whatever no sequence uses is NaN, or -1 in the table. So are the keys before those that its first query sees.
struct AttentionCase {
  AttentionCase(const AttentionShape& shape, std::mt19937_64& random);

  /// Draws new lengths, pages and values, in the same memory.
  void refill(std::mt19937_64& random);
  /// Compares out and lse with the reference.
  void check() const;

  enum class Flaw { length, page, key_offset, query_offset, cache_row, left_padding };
  /// Spoils one number of the last sequence that has both queries and keys, and gives it. Null if there is none.
  std::optional<std::int64_t> spoil(Flaw flaw);

  [[nodiscard]] Sizes query_at(std::int64_t sequence, std::int64_t head, std::int64_t query, std::int64_t i) const;
  [[nodiscard]] Sizes key_at(std::int64_t sequence, std::int64_t head, std::int64_t key, std::int64_t i) const;

  [[nodiscard]] std::int64_t padding_of(std::int64_t sequence) const;
  /// Whether causal, the windows, the chunks and the padding let a query see a key.
  [[nodiscard]] bool sees(const ScoreAt& at) const;
  [[nodiscard]] std::int64_t position_of(const ScoreAt& at) const;

  AttentionShape shape;
  AnyArray q, k, v, out, lse;  ///< [batch, heads, tokens, any], with a batch of 1 if ragged.
  AnyArray query_offsets, key_offsets, key_lengths, table;                         ///< Empty where the shape has none.
  AnyArray cache_rows, left_padding, sinks, slopes, q_scales, k_scales, v_scales;  ///< Likewise.
  AnyArray mask, block_mask;  ///< With 1 for some of their first three extents.
  Sizes query_counts, key_counts;
  std::function<double(double score, const ScoreAt&)> rule{};
  std::optional<std::int64_t> spoiled_sequence{};  ///< Its results must be NaN.
  bool is_all_spoiled = false;
};

/// Random in every respect. Lengths are at most `longest`.
AttentionShape any_attention_shape(std::mt19937_64& random, std::int64_t longest);

/// The same with one-sided windows, either alignment, rows of a cache and padding.
AttentionShape with_any_positions(AttentionShape shape, std::mt19937_64& random);

/// Replaces about half of these offsets, lengths or pages with any number, small or huge.
void scramble(AnyArray& numbers, std::mt19937_64& random);

/// The last tokens of each sequence of a case with lengths, as append_kv takes them. It erases them from the case.
struct NewTokens {
  NewTokens(AttentionCase& from, std::mt19937_64& random, bool ragged);

  AnyArray k, v, offsets;
};

}  // namespace test
