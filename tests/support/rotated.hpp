// The reference for RoPE.
#pragma once

#include <complex>

#include "support/compare.hpp"

namespace test {

/// Column `col` of a head after its pairs have turned. head(col) gives it before, and turn(pair) is a complex number.
template <bool interleaved>
Near rotated(std::int64_t col, std::int64_t pairs, double accuracy, auto head, auto turn) {
  if (col >= 2 * pairs) return {head(col), (accuracy - 0x1p-23) * std::abs(head(col))};
  const std::int64_t pair = interleaved ? col / 2 : col % pairs;
  const std::int64_t first = interleaved ? 2 * pair : pair;
  const std::complex<double> turned = std::complex(head(first), head(first + (interleaved ? 1 : pairs))) * turn(pair);
  return {col == first ? turned.real() : turned.imag(), accuracy * std::abs(turned)};
}

}  // namespace test
