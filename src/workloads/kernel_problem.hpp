#pragma once

#include "dispatch/fields.hpp"
#include "tilemint/problem.hpp"

namespace tilemint::workloads {

/// The problem of a line that names a user's kernel. It can be compiled and prepared, but not run.
Problem parse_kernel(const dispatch::Fields::Values& values);

}  // namespace tilemint::workloads
