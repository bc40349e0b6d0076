// Asks the compiler whether an integer that the result's type cannot hold reaches the value of a map's expression.
//
// The expression's own type does not tell: C++ promotes `mask & (i > 0)` to int, just as it does `mask ? i : 0`. So the
// expression is declared once more, with such integers as i64 and all others narrower. If that gives 64 bits, one does.
#pragma once

#include "dispatch/operation.hpp"

namespace tilemint::ops {

/// Whether the expression reads its element's index. An operand may have taken that name.
bool uses_index(const Extras& operands);

/// The definition of `struct tilemint_probe`, whose of() has that type. Empty if there is no such integer.
std::string probe_source(const Extras& operands, DType out);

}  // namespace tilemint::ops
