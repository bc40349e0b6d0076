// <limits>, from libcu++.
#pragma once

#include <cuda/std/limits>

#include <cstddef>

namespace std {
using cuda::std::numeric_limits, cuda::std::float_round_style;
}  // namespace std
