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
};

/// Where a score belongs.
struct ScoreAt {
  std::int64_t batch = 0, head = 0, query = 0, key = 0, query_length = 0, key_length = 0;
};

/// Whatever no sequence uses is NaN, or -1 in the table. So are the keys before a window.
struct AttentionCase {
  AttentionCase(const AttentionShape& shape, std::mt19937_64& random);

  /// Draws new lengths, pages and values, in the same memory.
  void refill(std::mt19937_64& random);
  /// Compares out and lse with the reference.
  void check() const;

  enum class Flaw { length, page, key_offset, query_offset };
  /// Spoils one number of the last sequence that has both queries and keys, and gives it. Null if there is none.
  std::optional<std::int64_t> spoil(Flaw flaw);

  [[nodiscard]] Sizes query_at(std::int64_t sequence, std::int64_t head, std::int64_t query, std::int64_t i) const;
  [[nodiscard]] Sizes key_at(std::int64_t sequence, std::int64_t head, std::int64_t key, std::int64_t i) const;

  AttentionShape shape;
  AnyArray q, k, v, out, lse;  ///< [batch, heads, tokens, any], with a batch of 1 if ragged.
  AnyArray query_offsets, key_offsets, key_lengths, table;  ///< Empty where the shape has none.
  Sizes query_counts, key_counts;
  std::function<double(double score, const ScoreAt&)> rule{};
  std::optional<std::int64_t> spoiled_sequence{};  ///< Its results must be NaN.
  bool is_all_spoiled = false;
};

/// Random in every respect. Lengths are at most `longest`.
AttentionShape any_attention_shape(std::mt19937_64& random, std::int64_t longest);

/// Replaces about half of these offsets, lengths or pages with any number, small or huge.
void scramble(AnyArray& numbers, std::mt19937_64& random);

/// The last tokens of each sequence of a case with lengths, as append_kv takes them. It erases them from the case.
struct NewTokens {
  NewTokens(AttentionCase& from, std::mt19937_64& random, bool ragged);

  AnyArray k, v, offsets;
};

}  // namespace test
