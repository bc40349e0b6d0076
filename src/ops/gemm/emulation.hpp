// What gemm does for `emulate`: it chooses between the emulated product and the native one.
#pragma once

#include "ops/gemm/emulator.hpp"
#include "ops/gemm/gemm.hpp"

namespace tilemint::ops {

/// Refuses what cannot be emulated, and a limit that is too small.
void check_emulation(const GemmProblem& problem);

GemmPlan plan_with_emulation(const GemmProblem& problem, const Target& target);
void enqueue_with_emulation(const Gemm& call, const GemmPlan& plan, Launches& to);

}  // namespace tilemint::ops
