// A write to a KV cache, which rope_append_kv makes too.
#pragma once

#include "ops/append_kv/arguments.hpp"
#include "ops/attention/sequences.hpp"

namespace tilemint::ops {

struct AppendProblem {
  enum class Kind : std::uint8_t { append, scatter, rope_append };

  std::int64_t batch = 0;
  std::int64_t kv_heads = 0;
  std::int64_t tokens = 0;  ///< The new ones of each sequence.
  std::int64_t dim = 0;
  std::int64_t value_dim = 0;
  std::int64_t page = 0;  ///< 0 without pages.
  DType dtype{};
  DType cache{};
  DType slots = DType::i64;
  Kind kind = Kind::append;
  std::array<std::uint8_t, 4> padding{};

  [[nodiscard]] bool scatters() const { return kind == Kind::scatter; }
  [[nodiscard]] std::string_view name() const {
    return scatters() ? "scatter_kv" : kind == Kind::append ? "append_kv" : "rope_append_kv";
  }
  [[nodiscard]] bool is_empty() const { return std::min({batch, kv_heads, tokens, std::max(dim, value_dim)}) == 0; }
  void fields(Fields& line);
  void check() const;
};

/// The new keys or values, their cache and their scales.
struct AppendedTensor {
  const Tensor* tokens = nullptr;
  const Tensor* cache = nullptr;
  std::optional<Tensor> scales{};
  double scale = 1;
};

struct Append {
  class Reference;

  AppendProblem problem;
  AppendedTensor k{};
  AppendedTensor v{};
  std::int64_t sequences = 1;
  const Tensor* where = nullptr;  ///< The lengths, or the slots.
  std::optional<Tensor> offsets{};
  std::optional<Tensor> cache_rows{};
  std::optional<Tensor> page_table{};

  static Append describe(const AppendKvArguments& given, AppendProblem::Kind kind = AppendProblem::Kind::append);
  static Append describe(const ScatterKvArguments& given);

  /// The last parameters of each kernel: two CacheWrites, where their tokens go, and the word for faults.
  void add_arguments(ArgumentList& arguments, Launches& to) const;
  void enqueue(OnlyPlan plan, Launches& to) const;

  /// `ragged` says what shape ragged keys have; it is empty if they are not.
  void check_ranks(std::string_view ragged, bool is_paged) const;
  void finish(Refusals& wrong);
};

}  // namespace tilemint::ops
