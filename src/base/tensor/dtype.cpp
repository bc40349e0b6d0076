#include "base/tensor/dtype.hpp"

#include <algorithm>
#include <array>
#include <bit>
#include <cmath>
#include <cstring>
#include <string>

#include "base/fail.hpp"
#include "base/text.hpp"
#include "tile/core/types.cuh"

namespace tilemint {
namespace {

struct Facts {
  std::size_t bytes;
  std::string_view device_name;
  std::array<std::string_view, 4> names;
};

constexpr std::array<Facts, 16> table{{
    {8, "double", {"f64", "float64", "fp64", "double"}},
    {4, "float", {"f32", "float32", "fp32", "float"}},
    {2, "tile::f16", {"f16", "float16", "fp16", "half"}},
    {2, "tile::bf16", {"bf16", "bfloat16"}},
    {1, "tile::i8", {"i8", "int8"}},
    {1, "tile::u8", {"u8", "uint8"}},
    {2, "tile::i16", {"i16", "int16"}},
    {2, "tile::u16", {"u16", "uint16"}},
    {4, "tile::i32", {"i32", "int32", "int"}},
    {4, "tile::u32", {"u32", "uint32"}},
    {8, "tile::i64", {"i64", "int64"}},
    {8, "tile::u64", {"u64", "uint64"}},
    {1, "bool", {"bool"}},
    {1, "tile::e4m3", {"e4m3", "float8_e4m3fn", "float8_e4m3", "fp8_e4m3"}},
    {1, "tile::e5m2", {"e5m2", "float8_e5m2", "fp8_e5m2"}},
    {1, "tile::e8m0", {"e8m0", "float8_e8m0fnu", "ue8m0"}},
}};

const Facts& facts_of(DType dtype) {
  const auto index = static_cast<std::size_t>(dtype);
  if (index >= table.size()) refuse("{} is not the value of a DType", index);
  return table[index];
}

template <class T>
double read_as(const void* element) {
  T value;
  std::memcpy(static_cast<void*>(&value), element, sizeof value);
  return static_cast<double>(value);
}

template <class T>
void write_as(void* element, T value) {
  std::memcpy(element, &value, sizeof value);
}

template <DType type>
using OnDevice = std::conditional_t<type == DType::e8m0, tile::e8m0, tile::Fp8<type == DType::e4m3 ? 3 : 2>>;

}  // namespace

std::string_view name_of(DType dtype) { return facts_of(dtype).names[0]; }
std::size_t size_of(DType dtype) { return facts_of(dtype).bytes; }

std::string_view device_name_of(DType dtype) { return facts_of(dtype).device_name; }

std::optional<DType> find_dtype(std::string_view name) {
  for (std::size_t i = 0; i < table.size() && !name.empty(); ++i) {
    if (std::ranges::count(table[i].names, name) > 0) return static_cast<DType>(i);
  }
  return std::nullopt;
}

DType parse_dtype(std::string_view name) {
  if (const auto dtype = find_dtype(lower_case(name))) return *dtype;
  std::string known;
  for (const Facts& facts : table) known += fmt::format(" {}", facts.names[0]);
  refuse("'{}' is not a type; the types are{}", name, known);
}

double read_number(DType dtype, const void* element) {
  switch (dtype) {
    case DType::f64: return read_as<double>(element);
    case DType::f32: return read_as<float>(element);
    case DType::f16: return read_as<f16>(element);
    case DType::bf16: return read_as<bf16>(element);
    case DType::e4m3: return read_as<e4m3>(element);
    case DType::e5m2: return read_as<e5m2>(element);
    case DType::e8m0: return read_as<e8m0>(element);
    case DType::i8: return read_as<std::int8_t>(element);
    case DType::boolean:
    case DType::u8: return read_as<std::uint8_t>(element);
    case DType::i16: return read_as<std::int16_t>(element);
    case DType::u16: return read_as<std::uint16_t>(element);
    case DType::i32: return read_as<std::int32_t>(element);
    case DType::u32: return read_as<std::uint32_t>(element);
    case DType::i64: return read_as<std::int64_t>(element);
    case DType::u64: return read_as<std::uint64_t>(element);
  }
  fail(Status::internal, "{} is no type", static_cast<int>(dtype));
}

void write_number(DType dtype, void* element, double value) {
  const auto narrow = static_cast<float>(value);
  switch (dtype) {
    case DType::f64: return write_as(element, value);
    case DType::f32: return write_as(element, narrow);
    case DType::f16: return write_as(element, f16(narrow));
    case DType::bf16: return write_as(element, bf16(narrow));
    case DType::e4m3: return write_as(element, e4m3(narrow));
    case DType::e5m2: return write_as(element, e5m2(narrow));
    case DType::e8m0: return write_as(element, e8m0(narrow));
    case DType::boolean: return write_as(element, value != 0);
    default: break;
  }
  const auto whole = static_cast<std::int64_t>(value);
  std::memcpy(element, &whole, size_of(dtype));  // the low bytes come first
}

bool is_in_range(DType dtype, double value) {
  if (dtype == DType::f64 || !std::isfinite(value)) return true;
  const double epsilon = dtype == DType::f32    ? 0x1p-23
                         : dtype == DType::f16  ? 0x1p-10
                         : dtype == DType::bf16 ? 0x1p-7
                         : dtype == DType::e4m3 ? 0x1p-3
                         : dtype == DType::e5m2 ? 0x1p-2
                                                : 1;
  std::uint64_t element = 0;
  write_number(dtype, &element, value);
  return std::abs(read_number(dtype, &element) - value) <= epsilon * std::abs(value);
}

bf16::bf16(float value) noexcept : bits(static_cast<std::uint16_t>(tile::convert::to_bf16(value))) {}
bf16::operator float() const noexcept { return std::bit_cast<float>(std::uint32_t{bits} << 16); }

f16::f16(float value) noexcept : bits(static_cast<std::uint16_t>(tile::convert::to_f16(value))) {}
f16::operator float() const noexcept { return tile::convert::from_f16(bits); }

template <DType type>
Float8<type>::Float8(float value) noexcept : bits(OnDevice<type>(value).bits) {}
template <DType type>
Float8<type>::operator float() const noexcept {
  return std::bit_cast<OnDevice<type>>(bits);
}
template struct Float8<DType::e4m3>;
template struct Float8<DType::e5m2>;
template struct Float8<DType::e8m0>;

}  // namespace tilemint
