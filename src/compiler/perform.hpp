#pragma once

#include "base/os/spawn.hpp"
#include "compiler/request.hpp"

namespace tilemint::compiler {

/// Carries out a request in this process, with no limit. `read` is for NVRTC, and `group` for a program.
Output perform(const Request& request, const ReadFile& read, Spawn::Group group);

}  // namespace tilemint::compiler
