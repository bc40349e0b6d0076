#pragma once

#include <optional>

#include "tilemint/dtype.hpp"

namespace tilemint {

std::optional<DType> find_dtype(std::string_view name);

/// The type as device code spells it.
std::string_view device_name_of(DType dtype);

/// Reads and writes one element in host memory. An integer drops its fraction, and wraps around.
double read_number(DType dtype, const void* element);
void write_number(DType dtype, void* element, double value);

/// Whether a float type has the number to within its usual rounding: it neither overflows nor underflows.
bool is_in_range(DType dtype, double value);

constexpr bool is_integer(DType dtype) { return dtype >= DType::i8 && dtype <= DType::u64; }
constexpr bool is_signed_integer(DType dtype) {
  return dtype == DType::i8 || dtype == DType::i16 || dtype == DType::i32 || dtype == DType::i64;
}
/// Kernels that only move elements take this type, so that one serves all of a size.
constexpr DType unsigned_of(std::size_t bytes) {
  return bytes == 8 ? DType::u64 : bytes == 2 ? DType::u16 : bytes == 1 ? DType::u8 : DType::u32;
}
/// Of 16 bits or more.
constexpr bool is_float(DType dtype) { return dtype <= DType::bf16; }
/// The 8-bit floats.
constexpr bool is_storage_only(DType dtype) { return dtype > DType::boolean; }
/// A float of any size.
constexpr bool is_real(DType dtype) { return is_float(dtype) || is_storage_only(dtype); }
constexpr bool is_fp8(DType dtype) { return dtype == DType::e4m3 || dtype == DType::e5m2; }

}  // namespace tilemint
