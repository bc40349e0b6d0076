// DLPack's description of a tensor, which is also the C API's.
#pragma once

#include "tilemint/c/tensor.h"
#include "tilemint/tensor.hpp"

namespace tilemint {

/// Refuses one that is malformed or not on a CUDA device. `call` and `name` are for messages.
Tensor read_dltensor(const tilemint_tensor& tensor, std::string_view call, std::string_view name);

/// It points into `tensor`.
tilemint_tensor dltensor_of(const Tensor& tensor, int device);

}  // namespace tilemint
