#pragma once

#include "base/os/spawn.hpp"
#include "compiler/request.hpp"

namespace tilemint::compiler {

/// Carries out a request in this process, with no limit. `group` is for a program.
Output perform(const Request& request, Spawn::Group group);

}  // namespace tilemint::compiler
