// Written by scripts/generate from src/ops/reduce/schema.toml. Do not edit.
// Reductions along the last dimension, or in segments. The same call gives the same bits. See docs/reduce.md.
#pragma once

#include <optional>
#include <span>

#include "tilemint/code.hpp"
#include "tilemint/problem.hpp"

namespace tilemint {

struct ReduceOptions {
  Operator op{};
  /// A number for each name of the transform.
  std::span<const Argument> extras{};
  /// [segments + 1], i32 or i64. Then x has one dimension.
  std::optional<Tensor> offsets{};
  Scratch scratch{};
  /// For an `out` whose type nobody chose: if that is an integer, refuses a transform that gives floats.
  bool refuse_narrowing = false;
};

/// out has the extents of x but its last, or [segments]. Only the total is converted to its type, not each element.
TILEMINT_API void reduce(StreamRef stream, const Tensor& x, const Tensor& out, const ReduceOptions& options = {});
/// The Problem of that call, to prepare or to ask for its scratch. Pointers count only by their alignment.
TILEMINT_API Problem reduce_problem(const Tensor& x, const Tensor& out, const ReduceOptions& options = {});

}  // namespace tilemint
