#pragma once

#include <string>
#include <string_view>

namespace tilemint::compiler {

/// Makes NVRTC's log readable. Every tile carries its whole kernel in its type, so that one message would otherwise
/// run to pages: this drops that part of each type, and reduces each step of an instantiation to a name and a line.
std::string shorten_log(std::string_view log);

}  // namespace tilemint::compiler
