#pragma once

#include <functional>

#include "tilemint/export.h"

namespace tilemint {

using InterruptCheck = std::function<bool()>;

/// While a call on this thread compiles, tunes, or waits for another's compile, it calls `check` on this thread many
/// times a second. Once that returns true, the call stops its compilers and fails with Status::interrupted. An empty
/// one removes the check. A check must not set another.
TILEMINT_API void set_interrupt_check(InterruptCheck check);

}  // namespace tilemint
