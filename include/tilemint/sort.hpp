// Written by scripts/generate from src/ops/sort/schema.toml. Do not edit.
// Stable sorts along the last dimension, or in segments. Zeros are equal and NaN is the greatest. See docs/sort.md.
#pragma once

#include <optional>
#include <span>

#include "tilemint/code.hpp"
#include "tilemint/problem.hpp"

namespace tilemint {

struct SortOptions {
  /// Equal keys still keep their order.
  bool descending = false;
  /// [segments + 1], i32 or i64. Then the keys have one dimension.
  std::optional<Tensor> offsets{};
  Scratch scratch{};
};

/// `values` gets each row of x in order, and may be x. `indices` (i64 or i32) gets where in its row or segment each
/// came from.
TILEMINT_API void sort(StreamRef stream, const Tensor& x, const Tensor& values, const Tensor& indices,
                       const SortOptions& options = {});
/// The Problem of that call, to prepare or to ask for its scratch. Pointers count only by their alignment.
TILEMINT_API Problem sort_problem(const Tensor& x, const Tensor& values, const Tensor& indices,
                                  const SortOptions& options = {});

/// out gets each row of x in order, and may be x.
TILEMINT_API void sort_keys(StreamRef stream, const Tensor& x, const Tensor& out, const SortOptions& options = {});
/// The Problem of that call, to prepare or to ask for its scratch. Pointers count only by their alignment.
TILEMINT_API Problem sort_keys_problem(const Tensor& x, const Tensor& out, const SortOptions& options = {});

/// Sorts the keys, and moves each value with its key. The values have any type. Each output may be its input.
TILEMINT_API void sort_pairs(StreamRef stream, const Tensor& keys, const Tensor& values, const Tensor& sorted_keys,
                             const Tensor& sorted_values, const SortOptions& options = {});
/// The Problem of that call, to prepare or to ask for its scratch. Pointers count only by their alignment.
TILEMINT_API Problem sort_pairs_problem(const Tensor& keys, const Tensor& values, const Tensor& sorted_keys,
                                        const Tensor& sorted_values, const SortOptions& options = {});

}  // namespace tilemint
