// Written by scripts/generate from src/ops/merge_attention/schema.toml. Do not edit.
// Merges partial results of attention.
#pragma once

#include <optional>
#include <span>

#include "tilemint/code.hpp"
#include "tilemint/problem.hpp"

namespace tilemint {

/// Joins the results of the same queries over separate sets of keys into their result over all of them.
/// `outs` and `lses` are those results, stacked along a first dimension.
TILEMINT_API void merge_attention(StreamRef stream, const Tensor& outs, const Tensor& lses, const Tensor& out,
                                  const std::optional<Tensor>& lse = {});
/// The Problem of that call, to prepare or to ask for its scratch. Pointers count only by their alignment.
TILEMINT_API Problem merge_attention_problem(const Tensor& outs, const Tensor& lses, const Tensor& out,
                                             const std::optional<Tensor>& lse = {});

}  // namespace tilemint
