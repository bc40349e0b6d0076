// Text within a problem line.
#pragma once

#include <string>
#include <string_view>

namespace tilemint {

/// Code as one word with no '#' and no "..": any other byte becomes % and two hexadecimal digits.
std::string escape(std::string_view code);
std::string unescape(std::string_view word);

}  // namespace tilemint
