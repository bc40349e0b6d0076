// Drives the compilers for one kernel.
#pragma once

#include "runtime/kernel_key.hpp"

namespace tilemint::runtime {

/// Returns all but the problem.
CompiledKernel compile_and_link(const KernelRequest& request);

}  // namespace tilemint::runtime
