// <cstdio> and <stdio.h>. Device code has only printf.
#pragma once

namespace std {
using ::printf;
using ::size_t;
}  // namespace std
