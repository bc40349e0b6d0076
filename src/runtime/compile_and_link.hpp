// Drives the compilers for one kernel.
#pragma once

#include "runtime/dump.hpp"
#include "runtime/kernel_cache.hpp"

namespace tilemint::runtime {

/// Returns all but the key and the problem.
CompiledKernel compile_and_link(const detail::KernelState& kernel, const compiler::Toolkit& toolkit,
                                const compiler::Job& job, const Dump& dump);

}  // namespace tilemint::runtime
