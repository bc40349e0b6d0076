#pragma once

#include "tilemint/problem.hpp"
#include "workloads/problem_text.hpp"

namespace tilemint::workloads {

using Parser = Problem (*)(const dispatch::Fields::Values&);

/// One Problem for all those of a line with ranges. It plans each, but keeps only those that bring a new kernel.
Problem compact_problem(ProblemLine line, Parser parse);

}  // namespace tilemint::workloads
