#pragma once

#include "ops/gemm/call.hpp"
#include "ops/gemm/plan.hpp"

namespace tilemint::ops {

/// gemm() with a plan of the caller's choice, one of gemm_candidates for the call's problem.
void launch_gemm(StreamRef stream, const GemmCall& call, const GemmPlan& plan, Scratch scratch = {});

}  // namespace tilemint::ops
