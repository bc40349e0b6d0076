// <cstring> and <string.h>, as far as device code has them.
#pragma once

namespace std {
using ::memcpy;
using ::memset;
using ::size_t;
}  // namespace std
