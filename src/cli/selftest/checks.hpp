// What `tilemint selftest` checks.
#pragma once

#include <string_view>
#include <vector>

#include "tilemint/tilemint.hpp"

namespace tilemint::cli {

/// Problem lines for each operation that has a reference, and for each of its kinds of kernel.
std::string_view selftest_lines();

/// Large ones, whose times show which lowering suits a card.
std::string_view compared_lines();

/// A call of an operation whose line cannot be run. It gives its error, as a fraction of what rounding allows.
struct CheckedCall {
  std::string_view name;
  double (*error)(StreamRef);
};

std::vector<CheckedCall> checked_calls();

}  // namespace tilemint::cli
