// Test tensors on the host, of any type and strides, between guard bands.
#pragma once

#include <cstdint>
#include <random>
#include <vector>

#include "tilemint/dtype.hpp"

namespace test {

using Sizes = std::vector<std::int64_t>;
using tilemint::DType;

/// All its memory starts as bytes of 0xFF, which as a float is NaN.
class AnyArray {
 public:
  /// Dense without strides. The first element lies `shift` elements past an aligned address.
  AnyArray(DType dtype, Sizes extents, Sizes strides = {}, std::int64_t shift = 0);

  [[nodiscard]] double get(const Sizes& where) const;
  void set(const Sizes& where, double value);

  /// References call it in their innermost loops, so it must not allocate.
  template <class... Integers>
  double operator()(Integers... where) const {
    const std::int64_t coordinates[] = {static_cast<std::int64_t>(where)..., 0};
    return value_at(byte_at(coordinates, sizeof...(where)));
  }

  /// Calls f(coordinates) for each element.
  template <class F>
  void each(F f) const {
    Sizes where(extents.size());
    for (std::int64_t left = size(); left > 0; --left) {
      f(where);
      for (std::size_t d = where.size(); d-- > 0 && ++where[d] == extents[d];) where[d] = 0;
    }
  }

  /// Normal values, or for an integer type uniform ones from `low` to `high`.
  void randomize(std::mt19937_64& random, int low = -100, int high = 100);
  void fill(double value);

  /// Whether every byte around and between the elements is still as it started.
  [[nodiscard]] bool gaps_are_untouched() const;

  [[nodiscard]] std::int64_t size() const;
  [[nodiscard]] std::size_t byte_of(const Sizes& where) const;

  DType dtype;
  Sizes extents;
  Sizes strides;
  std::size_t element_bytes;
  std::size_t first_byte = 0;
  std::vector<unsigned char> memory;

 private:
  [[nodiscard]] std::size_t byte_at(const std::int64_t* where, std::size_t count) const;
  [[nodiscard]] double value_at(std::size_t byte) const;
};

/// A whole number from `low` to `high`.
inline std::int64_t pick(std::mt19937_64& random, std::int64_t low, std::int64_t high) {
  return low + static_cast<std::int64_t>(random() % static_cast<std::uint64_t>(high - low + 1));
}

/// Half a unit in the last place, relative to the value.
inline double rounding_of(DType dtype) {
  return dtype == DType::bf16 ? 0x1p-8 : dtype == DType::f16 ? 0x1p-11 : dtype == DType::f64 ? 0x1p-53 : 0x1p-24;
}

}  // namespace test
