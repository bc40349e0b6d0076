// Views and copies that composites make of their users' tensors.
#pragma once

#include "dispatch/composite.hpp"

namespace tilemint::ops {

using Extents = std::vector<std::int64_t>;

inline Extents extents_of(const Tensor& tensor) { return {tensor.extents().begin(), tensor.extents().end()}; }

/// With all but the last `kept` dimensions merged into one, if the strides allow.
std::optional<Tensor> flattened(const Tensor& tensor, int kept);

/// out = x, converted and broadcast.
void copy_into(Composite& to, const Tensor& x, const Tensor& out);

/// flattened(), of a copy if need be.
Tensor flat_input(Composite& to, const Tensor& tensor, int kept);

/// `out` gets `factor` times the sums of x over the dimensions along which it broadcasts to x.
void sum_into(Composite& to, const Tensor& x, const Tensor& out, double factor = 1);

}  // namespace tilemint::ops
