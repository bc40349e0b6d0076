// Written by scripts/generate from src/ops/find_if/schema.toml. Do not edit.
// A linear search. See docs/search.md.
#pragma once

#include <optional>
#include <span>

#include "tilemint/code.hpp"
#include "tilemint/problem.hpp"

namespace tilemint {

struct FindOptions {
  /// A number for each name of the predicate.
  std::span<const Argument> extras{};
};

/// out, one i64, gets the first index at which the predicate holds, or else the length of x. The predicate may use
/// the element `x`, its `index`, and each extra by its name.
TILEMINT_API void find_if(StreamRef stream, const Tensor& x, const Expression& predicate, const Tensor& out,
                          const FindOptions& options = {});
/// The Problem of that call, to prepare or to ask for its scratch. Pointers count only by their alignment.
TILEMINT_API Problem find_if_problem(const Tensor& x, const Expression& predicate, const Tensor& out,
                                     const FindOptions& options = {});

}  // namespace tilemint
