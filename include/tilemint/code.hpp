// A user's C++ expressions inside the built-in operations. Making one is cheap, copies are free, and equal ones share
// their kernels.
#pragma once

#include <string>
#include <string_view>
#include <vector>

#include "tilemint/detail.hpp"
#include "tilemint/template.hpp"

namespace tilemint {

/// How many numbers and tensors such an expression can name.
inline constexpr std::size_t max_extras = 8;

struct CodeOptions {
  std::string definitions{};  ///< Code that comes before the expression: its helpers, or declarations of linked ones.
  std::vector<LinkInput> link{};
};

/// The user's own last step of a product: a C++ expression that gives one element of the output. It may use `value`
/// (a float), `batch`, `row` and `col`, `gate` in a gated product, and each extra by its name.
class TILEMINT_API Epilogue {
 public:
  explicit Epilogue(std::string_view expression, const std::vector<std::string>& extra_names = {},
                    const CodeOptions& options = {});

 private:
  friend struct detail::Access;

  const detail::UserCode* state_;
};

/// The user's own treatment of scores, as two C++ expressions, of which one may be empty. `score` gives a float to use
/// in place of each score, and `mask` whether the query sees the key. Both may use `score` (a float); the ints `batch`,
/// `head`, `query`, `key`, `query_length` and `key_length`; and each extra by its name.
class TILEMINT_API Scoring {
 public:
  explicit Scoring(std::string_view score, std::string_view mask = {}, const std::vector<std::string>& extra_names = {},
                   const CodeOptions& options = {});

 private:
  friend struct detail::Access;

  const detail::UserCode* state_;
};

/// A C++ expression and the names that it uses. It is for map and find_if.
class TILEMINT_API Expression {
 public:
  explicit Expression(std::string_view text, const std::vector<std::string>& names = {},
                      const CodeOptions& options = {});

 private:
  friend struct detail::Access;

  const detail::UserCode* state_;
};

/// What reduce and scan combine elements with.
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

}  // namespace tilemint
