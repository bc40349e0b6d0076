// A user's expression over the elements of tensors. See docs/map.md.
#pragma once

#include <initializer_list>

#include "tilemint/code.hpp"

namespace tilemint {

/// A C++ expression and the names that it uses. Making one is cheap, copies are free, and equal ones share their
/// kernels.
class TILEMINT_API Expression {
 public:
  explicit Expression(std::string_view text, const std::vector<std::string>& names = {},
                      const CodeOptions& options = {});

 private:
  friend struct detail::Access;

  const detail::UserCode* state_;
};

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

}  // namespace tilemint
