#pragma once

#include <bit>

#include "attention/config.cuh"
#include "dispatch/operation.hpp"
#include "tilemint/attention.hpp"

namespace tilemint::ops {

/// Positions among the four main tensors.
struct AttentionSlot {
  enum Index { q, k, v, o };
};
using Role = AttentionSlot::Index;

/// The type of a mask or of sinks.
enum class Addend : std::uint8_t { none, boolean, bf16, f16, f32 };
/// Refuses other types.
Addend addend_of(const Named& tensor);
/// Of a kernel's parameter, which for none is empty.
DType dtype_of(Addend addend);

struct AttentionProblem {
  std::int64_t batch = 1;
  std::int64_t heads = 1;
  std::int64_t kv_heads = 1;
  std::int64_t queries = 0;  ///< Of one sequence, or of all if they are ragged.
  std::int64_t keys = 0;     ///< Likewise. With lengths, the most that there is room for.
  std::int64_t dim = 0;
  std::int64_t value_dim = 0;
  std::int64_t window = 0;
  std::int64_t window_left = 0;
  std::int64_t window_right = 0;
  std::int64_t chunk = 0;
  std::int64_t mask_block = 0;  ///< 0 without a block mask.
  std::int64_t page = 0;        ///< 0 without pages.
  std::int64_t pages = 0;
  std::int64_t spare_rows = 0;  ///< The entries beyond the batch of an unpaged cache that must be repacked.
  Extras scoring;
  std::uint32_t cap_bits = 0;
  DType dtype = DType::bf16;
  DType cache = DType::bf16;  ///< Of k and v.
  DType out = DType::bf16;
  Addend mask{};
  Addend sinks{};
  std::array<bool, 3> mask_varies{};  ///< With the sequence, the head and the query.
  bool causal = false;
  bool ragged_queries = false;
  bool ragged_keys = false;
  bool has_lengths = false;
  bool has_cache_rows = false;
  bool has_left_padding = false;
  bool top_left = false;
  bool alibi = false;
  bool batch_invariant = false;
  bool values_in_keys = false;  ///< v is the first columns of k, and the head is wide enough for that to count.
  std::array<bool, 4> aligned{true, true, true, true};  ///< It can be an Input or Output as it is.
  bool drops = false;
  std::array<std::uint8_t, 5> padding{};

  static std::string_view name() { return "attention"; }
  void fields(Fields& line);
  /// Refuses types and sizes that no kernel takes.
  void check() const;
  [[nodiscard]] bool has_user_code() const { return scoring.code != nullptr; }
  [[nodiscard]] double tolerance() const { return 32 * rounding_of(is_fp8(dtype) ? DType::bf16 : dtype); }
  /// A server's pool of pages may fill the memory, and its size does not change the plan.
  [[nodiscard]] AttentionProblem for_tuning() const;

  [[nodiscard]] float soft_cap() const { return std::bit_cast<float>(cap_bits); }
  void set_soft_cap(float cap) { cap_bits = cap == 0 ? 0 : std::bit_cast<std::uint32_t>(cap); }

  [[nodiscard]] bool is_empty() const { return batch == 0 || heads == 0 || queries == 0; }
  [[nodiscard]] bool has_lengths_on_device() const { return ragged_keys || has_lengths; }
  /// Whether the host knows that all sequences are alike.
  [[nodiscard]] bool is_uniform() const {
    return !ragged_queries && !has_lengths_on_device() && !has_cache_rows && !has_left_padding;
  }
  [[nodiscard]] bool has_wide_heads() const { return std::max(dim, value_dim) > 256; }
  /// Whether a user's mask expression may use this name, itself or through a macro.
  [[nodiscard]] bool mask_uses(std::string_view name) const;
  /// Whether that expression can be evaluated before the scores are known.
  [[nodiscard]] bool has_mask_rule() const {
    return has_user_code() && !scoring.expression(1).empty() && !mask_uses("score");
  }
  [[nodiscard]] bool has_masks() const { return mask != Addend::none || mask_block > 0 || has_mask_rule(); }
  /// With few keys there is too little to skip.
  [[nodiscard]] bool skips_tiles() const { return has_masks() && keys > 256; }
  [[nodiscard]] bool has_mask_of_keys() const { return mask != Addend::none && !mask_varies[1] && !mask_varies[2]; }
  /// The scratch for v in f16, if the call converts it first; else 0.
  [[nodiscard]] std::int64_t widened_bytes() const;
  [[nodiscard]] kernels::KvLayout layout() const;
  [[nodiscard]] std::int64_t group() const { return heads / kv_heads; }
  /// The first extents of q and of k, as by_head() gives them.
  [[nodiscard]] std::int64_t query_entries() const { return ragged_queries ? 1 : batch; }
  [[nodiscard]] std::int64_t key_entries() const { return page > 0 ? pages : ragged_keys ? 1 : batch + spare_rows; }
  [[nodiscard]] std::int64_t rows() const { return query_entries() * heads * queries; }
  [[nodiscard]] std::int64_t key_rows() const { return key_entries() * kv_heads * (page > 0 ? page : keys); }

  /// How far a query sees from its own position.
  [[nodiscard]] std::int64_t before() const { return std::min(reach_of(window), reach_of(window_left)); }
  [[nodiscard]] std::int64_t after() const { return causal ? 0 : std::min(reach_of(window), reach_of(window_right)); }

 private:
  static constexpr std::int64_t unlimited = 1 << 30;
  static std::int64_t reach_of(std::int64_t keys) { return keys > 0 ? std::min(keys - 1, unlimited) : unlimited; }
};

inline constexpr ExtraRules scoring_rules{DType::f32, DType::i32, Spread::indexed};

/// The arguments of a kernel's Dropout.
void add_dropout(ArgumentList& list, const AttentionOptions& options);
/// Those of its Sequences.
void add_sequences(ArgumentList& list, const AttentionProblem& p, const AttentionOptions& options,
                   std::int64_t cache_entries);
/// The members of its ScoreOptions, and the type of its mask.
std::string score_options_of(const AttentionProblem& p, bool skips_tiles);
std::string_view mask_type_of(const AttentionProblem& p);
/// As [batch, heads, queries, keys], or else empty.
Tensor mask_of(const AttentionProblem& p, const AttentionOptions& options);
Tensor block_mask_of(const AttentionProblem& p, const AttentionOptions& options);

/// The definition of `struct UserRule`; see kernels_templates/attention/lookup.cuh.
std::string scoring_source(const Extras& scoring);

}  // namespace tilemint::ops
