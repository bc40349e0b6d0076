#pragma once

#include <string>
#include <string_view>

namespace tilemint::compiler {

/// Makes NVRTC's log readable. Every tile carries its whole kernel in its type, so that one message would otherwise
/// run to pages: this drops that part of each type, and keeps only the steps of an instantiation that are in the
/// user's code. A broken rule of the language is reported once, at the user's line, with the shapes.
std::string shorten_log(std::string_view log);

/// Those messages of a shortened log by which the tile language warns of a likely mistake.
std::string language_warnings(std::string_view log);

}  // namespace tilemint::compiler
