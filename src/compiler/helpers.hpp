// The compilers run in helper processes. There they can be limited and killed, cannot crash the host program or take
// over its signals, and need not take turns: NVRTC parses for one thread at a time.
#pragma once

#include "compiler/request.hpp"

namespace tilemint::compiler {

/// Carries out a request under the limits of the settings, until it is interrupted. `task` is for messages, as in
/// "compile k for sm_80". If no helper can be started, a thread of this process does it, with no limit on its memory.
Output submit(const Request& request, std::string_view task, const ReadFile& read = {});

}  // namespace tilemint::compiler
