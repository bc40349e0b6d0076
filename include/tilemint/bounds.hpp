// Written by scripts/generate from src/ops/bounds/schema.toml. Do not edit.
// Binary searches. In their order, zeros are equal and NaN is the greatest. See docs/search.md.
#pragma once

#include <optional>
#include <span>

#include "tilemint/code.hpp"
#include "tilemint/problem.hpp"

namespace tilemint {

struct BoundsOptions {
  Scratch scratch{};
};

/// For each of the values, how many elements of `sorted` are less.
/// out is i64 or i32, with the extents of `values`. If `sorted` has rows, each serves that row of the values.
TILEMINT_API void lower_bound(StreamRef stream, const Tensor& sorted, const Tensor& values, const Tensor& out,
                              const BoundsOptions& options = {});
/// The Problem of that call, to prepare or to ask for its scratch. Pointers count only by their alignment.
TILEMINT_API Problem lower_bound_problem(const Tensor& sorted, const Tensor& values, const Tensor& out,
                                         const BoundsOptions& options = {});

/// For each of the values, how many elements of `sorted` are not greater. out is as for lower_bound.
TILEMINT_API void upper_bound(StreamRef stream, const Tensor& sorted, const Tensor& values, const Tensor& out,
                              const BoundsOptions& options = {});
/// The Problem of that call, to prepare or to ask for its scratch. Pointers count only by their alignment.
TILEMINT_API Problem upper_bound_problem(const Tensor& sorted, const Tensor& values, const Tensor& out,
                                         const BoundsOptions& options = {});

}  // namespace tilemint
