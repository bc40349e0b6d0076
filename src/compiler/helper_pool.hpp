// The helper processes that are between two requests. They wait a moment for the next, so that a run of compiles starts
// NVRTC once. None is left when the host program forks or exits, so its own wait() for its children does not meet them.
#pragma once

#include <cstdint>
#include <memory>

#include "base/os/child.hpp"

namespace tilemint::compiler {

using Helper = std::unique_ptr<Child>;

/// Null if there is none. A helper keeps the memory that it has once used, so it serves only under the same limit.
Helper take_idle_helper(std::uint64_t memory_limit);

void keep_idle_helper(Helper helper, std::uint64_t memory_limit);

}  // namespace tilemint::compiler
