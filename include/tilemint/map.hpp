// Written by scripts/generate from src/ops/map/schema.toml. Do not edit.
// A user's expression over the elements of tensors. See docs/map.md.
#pragma once

#include <optional>
#include <span>

#include "tilemint/code.hpp"
#include "tilemint/problem.hpp"

namespace tilemint {

struct MapOptions {
  /// For an `out` whose type nobody chose: if that is an integer or bool, refuses an expression that gives a float or a
  /// wider integer. Otherwise the value is converted.
  bool refuse_narrowing = false;
};

/// Queues out = expression, with a number or a tensor for each of its names. The tensors broadcast to out.
TILEMINT_API void map(StreamRef stream, const Expression& expression, std::span<const Argument> operands,
                      const Tensor& out, const MapOptions& options = {});
inline void map(StreamRef stream, const Expression& expression, std::initializer_list<Argument> operands,
                const Tensor& out, const MapOptions& options = {}) {
  map(stream, expression, std::span(operands.begin(), operands.size()), out, options);
}
/// The Problem of that call, to prepare or to ask for its scratch. Pointers count only by their alignment.
TILEMINT_API Problem map_problem(const Expression& expression, std::span<const Argument> operands, const Tensor& out,
                                 const MapOptions& options = {});

}  // namespace tilemint
