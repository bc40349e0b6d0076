// Written by scripts/generate from src/ops/scan/schema.toml. Do not edit.
// Prefix sums along the last dimension, or in segments. The same call gives the same bits. See docs/reduce.md.
#pragma once

#include <optional>
#include <span>

#include "tilemint/code.hpp"
#include "tilemint/problem.hpp"

namespace tilemint {

struct ScanOptions {
  Operator op{};
  bool exclusive = false;
  /// A number for each name of the transform.
  std::span<const Argument> extras{};
  /// [segments + 1], i32 or i64. Then x has one dimension.
  std::optional<Tensor> offsets{};
  Scratch scratch{};
  /// As for reduce.
  bool refuse_narrowing = false;
};

/// out has the extents of x, and may be x.
TILEMINT_API void scan(StreamRef stream, const Tensor& x, const Tensor& out, const ScanOptions& options = {});
/// The Problem of that call, to prepare or to ask for its scratch. Pointers count only by their alignment.
TILEMINT_API Problem scan_problem(const Tensor& x, const Tensor& out, const ScanOptions& options = {});

}  // namespace tilemint
