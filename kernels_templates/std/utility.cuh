// <utility>, from libcu++.
#pragma once

#include <cuda/std/utility>

#include <cstddef>

namespace std {
using cuda::std::pair, cuda::std::make_pair, cuda::std::get, cuda::std::swap, cuda::std::exchange, cuda::std::declval,
    cuda::std::as_const, cuda::std::integer_sequence, cuda::std::index_sequence, cuda::std::make_integer_sequence,
    cuda::std::make_index_sequence, cuda::std::index_sequence_for;
}  // namespace std
