#include "support/array.hpp"

#include <algorithm>
#include <cstring>
#include <stdexcept>

#include "tile/core/types.cuh"

namespace test {
namespace {

constexpr std::size_t guard_bytes = 1024;

/// Calls f with a value of the C++ type.
template <class F>
auto with_type(DType dtype, F f) {
  switch (dtype) {
    case DType::f64: return f(double{});
    case DType::f32: return f(float{});
    case DType::f16: return f(tile::f16{});
    case DType::bf16: return f(tile::bf16{});
    case DType::e4m3: return f(tile::e4m3{});
    case DType::e5m2: return f(tile::e5m2{});
    case DType::e8m0: return f(tile::e8m0{});
    case DType::i8: return f(tile::i8{});
    case DType::u8: return f(tile::u8{});
    case DType::i16: return f(tile::i16{});
    case DType::i32: return f(tile::i32{});
    case DType::u32: return f(tile::u32{});
    case DType::i64: return f(tile::i64{});
    case DType::u64: return f(tile::u64{});
    case DType::boolean: return f(bool{});
    default: throw std::invalid_argument("test arrays do not hold this type");
  }
}

}  // namespace

AnyArray::AnyArray(DType dtype, Sizes extents_, Sizes strides_, std::int64_t shift)
    : dtype(dtype),
      extents(std::move(extents_)),
      strides(std::move(strides_)),
      element_bytes(with_type(dtype, [](auto value) { return sizeof value; })) {
  if (strides.empty()) {
    strides.assign(extents.size(), 1);
    for (std::size_t d = extents.size(); d-- > 1;) strides[d - 1] = strides[d] * extents[d];
  }
  std::int64_t before = 0;
  std::int64_t after = 1;
  for (std::size_t d = 0; d < extents.size(); ++d) {
    (strides[d] < 0 ? before : after) += std::abs(strides[d]) * std::max<std::int64_t>(extents[d] - 1, 0);
  }
  first_byte = guard_bytes + ((before + 15) / 16 * 16 + shift) * element_bytes;
  memory.assign(first_byte + after * element_bytes + guard_bytes, 0xFF);
}

std::int64_t AnyArray::size() const {
  std::int64_t count = 1;
  for (const std::int64_t extent : extents) count *= extent;
  return count;
}

std::size_t AnyArray::byte_of(const Sizes& where) const { return byte_at(where.data(), where.size()); }

std::size_t AnyArray::byte_at(const std::int64_t* where, std::size_t count) const {
  std::int64_t offset = 0;
  for (std::size_t d = 0; d < extents.size(); ++d) {
    if (d >= count || where[d] < 0 || where[d] >= extents[d])
      throw std::out_of_range("a test read outside its own array");
    offset += where[d] * strides[d];
  }
  return first_byte + offset * element_bytes;
}

double AnyArray::get(const Sizes& where) const { return value_at(byte_of(where)); }

double AnyArray::value_at(std::size_t byte) const {
  return with_type(dtype, [&](auto value) {
    std::memcpy(&value, &memory[byte], sizeof value);
    return tile::detail::convert_to<double>(value);
  });
}

void AnyArray::set(const Sizes& where, double value) {
  with_type(dtype, [&](auto element) {
    element = tile::detail::convert_to<decltype(element)>(value);
    std::memcpy(&memory[byte_of(where)], &element, sizeof element);
  });
}

void AnyArray::randomize(std::mt19937_64& random, int low, int high) {
  std::normal_distribution<double> normal;
  each([&](const Sizes& where) {
    set(where,
        dtype <= DType::bf16 || dtype >= DType::e4m3 ? normal(random) : static_cast<double>(pick(random, low, high)));
  });
}

void AnyArray::fill(double value) {
  each([&](const Sizes& where) { set(where, value); });
}

bool AnyArray::gaps_are_untouched() const {
  std::vector<unsigned char> rest = memory;
  each([&](const Sizes& where) { std::memset(&rest[byte_of(where)], 0xFF, element_bytes); });
  return std::all_of(rest.begin(), rest.end(), [](unsigned char byte) { return byte == 0xFF; });
}

}  // namespace test
