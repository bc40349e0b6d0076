// <array>, from libcu++.
#pragma once

#include <cuda/std/array>

#include <cstddef>

namespace std {
using cuda::std::array, cuda::std::get, cuda::std::begin, cuda::std::end, cuda::std::data, cuda::std::size,
    cuda::std::to_array;
}  // namespace std
