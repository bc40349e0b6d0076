// A product of f64 on the 8-bit tensor cores, by the Ozaki scheme II. docs/f64.md describes the method.
#pragma once

#include "ops/gemm/gemm.hpp"

namespace tilemint::ops {

/// The scratch_limit of a problem, from that of its options.
std::int64_t limit_or_usual(std::uint64_t given);

/// Refuses what cannot be emulated, and a limit that is too small.
void check_emulation(const GemmProblem& problem);

/// The native product that runs if the data cannot be emulated.
GemmProblem native_of(GemmProblem problem);

/// `native` is the plan of that product.
void enqueue_emulated(const Gemm& call, const GemmPlan& native, Launches& to);

}  // namespace tilemint::ops
