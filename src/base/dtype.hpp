#pragma once

#include <optional>

#include "tilemint/dtype.hpp"

namespace tilemint {

std::optional<DType> find_dtype(std::string_view name);

/// The type as device code spells it.
std::string_view device_name_of(DType dtype);

/// Reads and writes one element of a float type in host memory.
double read_float(DType dtype, const void* element);
void write_float(DType dtype, void* element, double value);

constexpr bool is_float(DType dtype) { return dtype <= DType::bf16; }

}  // namespace tilemint
