// Reductions and scans along the last dimension, or in segments. The same call gives the same bits on every run.
// See docs/reduce.md.
#pragma once

#include <optional>

#include "tilemint/code.hpp"

namespace tilemint {

/// Making one is cheap, copies are free, and equal ones share their kernels.
class TILEMINT_API Operator {
 public:
  /// `combine` is "sum", "min", "max", "argmin" or "argmax"; or else an associative C++ expression of `a` and a later
  /// `b`, which needs an `identity`. A `transform` is an expression of `x` and the extras, applied to each element
  /// first.
  Operator(std::string_view combine, std::string_view identity = {}, std::string_view transform = {},
           const std::vector<std::string>& extra_names = {}, const CodeOptions& options = {});
  Operator(const char* combine = "sum") : Operator(std::string_view(combine)) {}

 private:
  friend struct detail::Access;

  const detail::UserCode* state_;
};

struct ReduceOptions {
  Operator op{};
  std::span<const Argument> extras{};  ///< A number for each name of the transform.
  std::optional<Tensor> offsets{};     ///< [segments + 1], i32 or i64. Then x has one dimension.
  Scratch scratch{};
  /// For an `out` whose type nobody chose: if that is an integer, refuses a transform that gives floats.
  bool refuse_narrowing = false;
};

/// out has the extents of x but its last, or [segments]. Only the total is converted to its type, not each element.
TILEMINT_API void reduce(StreamRef stream, const Tensor& x, const Tensor& out, const ReduceOptions& options = {});

struct ScanOptions {
  Operator op{};
  bool exclusive = false;
  std::span<const Argument> extras{};
  std::optional<Tensor> offsets{};
  Scratch scratch{};
  bool refuse_narrowing = false;
};

/// out has the extents of x, and may be x.
TILEMINT_API void scan(StreamRef stream, const Tensor& x, const Tensor& out, const ScanOptions& options = {});

}  // namespace tilemint
