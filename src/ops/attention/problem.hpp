#pragma once

#include <bit>

#include "dispatch/operation.hpp"
#include "tilemint/attention.hpp"

namespace tilemint::ops {

/// Positions among the four main tensors.
struct AttentionSlot {
  enum Index { q, k, v, o };
};
using Role = AttentionSlot::Index;

struct AttentionProblem {
  std::int64_t batch = 1;
  std::int64_t heads = 1;
  std::int64_t kv_heads = 1;
  std::int64_t queries = 0;  ///< Of one sequence, or of all if they are ragged.
  std::int64_t keys = 0;     ///< Likewise. With lengths, the most that there is room for.
  std::int64_t dim = 0;
  std::int64_t window = 0;
  std::int64_t page = 0;  ///< 0 without pages.
  std::int64_t pages = 0;
  Extras scoring;
  std::uint32_t cap_bits = 0;
  DType dtype = DType::bf16;
  DType out = DType::bf16;
  bool causal = false;
  bool ragged_queries = false;
  bool ragged_keys = false;
  bool has_lengths = false;
  std::array<bool, 4> aligned{true, true, true, true};  ///< It can be an Input or Output as it is.
  std::array<std::uint8_t, 2> padding{};

  static std::string_view name() { return "attention"; }
  void fields(Fields& line);
  /// Refuses types and sizes that no kernel takes.
  void check() const;
  [[nodiscard]] bool has_user_code() const { return scoring.code != nullptr; }
  [[nodiscard]] double tolerance() const { return 32 * rounding_of(dtype); }
  /// A server's pool of pages may fill the memory, and its size does not change the plan.
  [[nodiscard]] AttentionProblem for_tuning() const;

  [[nodiscard]] float soft_cap() const { return std::bit_cast<float>(cap_bits); }
  void set_soft_cap(float cap) { cap_bits = cap == 0 ? 0 : std::bit_cast<std::uint32_t>(cap); }

  [[nodiscard]] bool is_empty() const { return batch == 0 || heads == 0 || queries == 0; }
  [[nodiscard]] bool has_lengths_on_device() const { return ragged_keys || has_lengths; }
  [[nodiscard]] std::int64_t group() const { return heads / kv_heads; }
  /// The first extents of q and of k, as by_head() gives them.
  [[nodiscard]] std::int64_t query_entries() const { return ragged_queries ? 1 : batch; }
  [[nodiscard]] std::int64_t key_entries() const { return page > 0 ? pages : ragged_keys ? 1 : batch; }
  [[nodiscard]] std::int64_t rows() const { return query_entries() * heads * queries; }
  [[nodiscard]] std::int64_t key_rows() const { return key_entries() * kv_heads * (page > 0 ? page : keys); }

  /// How far a query sees from its own position.
  [[nodiscard]] std::int64_t before() const { return window > 0 ? std::min(window - 1, unlimited) : unlimited; }
  [[nodiscard]] std::int64_t after() const { return causal ? 0 : before(); }

 private:
  static constexpr std::int64_t unlimited = 1 << 30;
};

inline constexpr ExtraRules scoring_rules{DType::f32, DType::i32, Spread::indexed};

/// The definition of `struct UserRule`; see kernels_templates/attention/score_mod.cuh.
std::string scoring_source(const Extras& scoring);

}  // namespace tilemint::ops
