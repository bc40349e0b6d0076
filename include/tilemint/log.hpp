#pragma once

#include <functional>
#include <string_view>

#include "tilemint/export.h"

namespace tilemint {

enum class LogLevel { debug = 0, info = 1, warn = 2, error = 3, off = 4 };

using LogCallback = std::function<void(LogLevel level, std::string_view message)>;

/// Sends the messages that pass the "log" setting to `callback` instead of stderr; an empty one restores stderr.
/// Calls come from any thread, one at a time, and the old callback gets none after this returns. It must not
/// compile or launch kernels.
TILEMINT_API void set_log_callback(LogCallback callback);

}  // namespace tilemint
