#pragma once

#include <cmath>
#include <sstream>

#include "support/array.hpp"
#include "support/catch.hpp"

namespace test {

/// A reference value, and how far the arithmetic before the last rounding may take a result from it.
struct Near {
  double value;
  double slack = 0;
};

/// Every element is the reference's, rounded to the array's type, and nothing else was written.
template <class Reference>
void check_elements(const AnyArray& array, Reference reference) {
  std::int64_t wrong = 0;
  std::ostringstream first;
  array.each([&](const Sizes& where) {
    const Near want{reference(where)};
    const double got = array.get(where);
    const double subnormal = array.dtype == DType::f16 ? 0x1p-25 : 0;
    const double rounding =
        array.dtype <= DType::bf16 ? (std::abs(want.value) + want.slack) * rounding_of(array.dtype) + subnormal : 0;
    const bool same = got == want.value || (std::isnan(got) && std::isnan(want.value));
    if (same || std::abs(got - want.value) <= want.slack + rounding || wrong++ > 0) return;
    for (const std::int64_t coordinate : where) first << coordinate << ' ';
    first << "holds " << got << ", not " << want.value << " within " << want.slack + rounding;
  });
  INFO("the first wrong element: " << first.str());
  CHECK(wrong == 0);
  CHECK(array.gaps_are_untouched());
}

/// The sum of term(0), ..., term(count - 1), with the slack of adding them in f32. Tensor cores cut partial sums
/// instead of rounding them, so that each step may lose a whole unit in the last place.
template <class Term>
Near sum_of(std::int64_t count, Term term, double error_of_each = 0) {
  Near sum{0};
  for (std::int64_t i = 0; i < count; ++i) {
    const double value = term(i);
    sum.value += value;
    sum.slack += std::abs(value);
  }
  sum.slack *= 0x1p-23 * (4 + std::sqrt(static_cast<double>(count))) + error_of_each;
  return sum;
}

}  // namespace test
