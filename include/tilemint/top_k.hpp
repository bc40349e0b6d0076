// Written by scripts/generate from src/ops/top_k/schema.toml. Do not edit.
// Selection. In its order, zeros are equal and NaN is the greatest. See docs/search.md.
#pragma once

#include <optional>
#include <span>

#include "tilemint/code.hpp"
#include "tilemint/problem.hpp"

namespace tilemint {

struct TopKOptions {
  bool largest = true;
  /// Unsorted results are in an unspecified order, but the same on every run.
  bool sorted = true;
  Scratch scratch{};
};

/// The first k of each row in that order, where k is the last extent of `values` and `indices` (i64 or i32). Among
/// equal elements the lowest index comes first.
TILEMINT_API void top_k(StreamRef stream, const Tensor& x, const Tensor& values, const Tensor& indices,
                        const TopKOptions& options = {});
/// The Problem of that call, to prepare or to ask for its scratch. Pointers count only by their alignment.
TILEMINT_API Problem top_k_problem(const Tensor& x, const Tensor& values, const Tensor& indices,
                                   const TopKOptions& options = {});

}  // namespace tilemint
