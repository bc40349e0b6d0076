// What the row operations should give.
#pragma once

#include <algorithm>
#include <numeric>

#include "support/compare.hpp"

namespace test {

using Row = std::vector<long double>;

/// `unit` is the rounding of the arithmetic.
inline std::vector<Near> softmax_of(Row row, double unit) {
  const long double top = *std::ranges::max_element(row);
  for (long double& value : row) value = std::exp(value - top);
  const long double total = std::accumulate(row.begin(), row.end(), 0.0L);
  std::vector<Near> wanted;
  for (const long double value : row)
    wanted.push_back({static_cast<double>(value / total), static_cast<double>(48 * unit * value / total)});
  return wanted;
}

struct Normalised {
  bool centres;
  double eps;
  const AnyArray* weight = nullptr;
  const AnyArray* bias = nullptr;

  std::vector<Near> operator()(Row row, double unit) const {
    const auto count = static_cast<long double>(row.size());
    // The second round takes out the rounding of the first mean.
    for (int round = 0; centres && round < 2; ++round) {
      const long double mean = std::accumulate(row.begin(), row.end(), 0.0L) / count;
      for (long double& value : row) value -= mean;
    }
    const long double deviation =
        std::sqrt(std::inner_product(row.begin(), row.end(), row.begin(), 0.0L) / count + eps);
    std::vector<Near> wanted;
    for (std::size_t col = 0; col < row.size(); ++col) {
      const double factor = weight == nullptr ? 1 : (*weight)(col);
      const double added = bias == nullptr ? 0 : (*bias)(col);
      const auto scaled = static_cast<double>(row[col] / deviation * factor);
      wanted.push_back(
          {scaled + added, 16 * unit * (std::abs(scaled) + (centres ? std::abs(factor) + std::abs(added) : 0))});
    }
    return wanted;
  }
};

template <class Reference>
void check_rows(const AnyArray& out, const AnyArray& x, Reference reference) {
  std::vector<Near> wanted;
  check_elements(out, [&](Sizes where) {
    const auto col = static_cast<std::size_t>(where.back());
    if (col > 0) return wanted[col];
    Row row;
    for (; where.back() < x.extents.back(); ++where.back()) row.push_back(x.get(where));
    wanted = reference(row, rounding_of(std::min(x.dtype, DType::f32)));
    return wanted[0];
  });
}

}  // namespace test
