// <cstdlib> and <stdlib.h>, as far as device code has them.
#pragma once

namespace std {
using ::abs;
using ::free;
using ::labs;
using ::llabs;
using ::malloc;
using ::size_t;
}  // namespace std
