// The part of a Problem that holds a user's Scoring, its text form, and the device code made from it.
#pragma once

#include <array>

#include "ops/user_code.hpp"
#include "tilemint/attention.hpp"

namespace tilemint::ops {

struct ScoringShape {
  struct Extra {
    DType dtype{};
    std::uint8_t rank = 0;  ///< 0 for a number, which is f32 or i32.
  };

  const UserCode* code = nullptr;
  std::array<Extra, max_extras> extras{};

  [[nodiscard]] std::size_t extra_count() const { return code == nullptr ? 0 : code->extra_names.size(); }
};

/// Checks a call's extras against the names of its Scoring. `code` may be null.
ScoringShape scoring_shape(const UserCode* code, std::span<const Argument> extras);

/// The fields score, mask, extras, definitions and link.
ScoringShape parse_scoring(const Fields& fields);
/// Those fields, each with a space before it.
std::string scoring_fields(const ScoringShape& shape);

/// The definition of `struct UserRule` (see kernels_templates/attention/score_mod.cuh).
std::string rule_source(const ScoringShape& shape);
/// That rule and the types of its extras as template arguments, each with a comma before it.
std::string rule_arguments(const ScoringShape& shape);

}  // namespace tilemint::ops
