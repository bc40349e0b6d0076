#pragma once

#include <optional>
#include <string>

#include "tilemint/stream.hpp"

namespace tilemint::driver {

/// Null if kernels on this stream can use the pointer. Otherwise the end of a sentence about it: "is in host memory".
std::optional<std::string> why_unusable(StreamRef stream, const void* pointer);

}  // namespace tilemint::driver
