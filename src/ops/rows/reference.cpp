#include "ops/rows/reference.hpp"

#include <cmath>

namespace tilemint::ops {

double RowProblem::tolerance() const {
  if (quantizes()) return 0.25;
  return 4 * std::max(rounding_of(out), 64 * rounding_of(dtype == DType::f64 ? DType::f64 : DType::f32));
}

double Rows::Reference::error(bool /*thorough*/) const {
  if (!p_.quantizes() && out_.count_written() != p_.rows * p_.cols) return HUGE_VAL;
  return worst_of_rows(p_.rows, p_.cols, [&](std::int64_t row) { return error_in(row); });
}

double Rows::Reference::error_in(std::int64_t row) const {
  std::vector<double> values = x_.values(row);
  const auto cols = static_cast<long double>(p_.cols);
  long double total = 0;
  for (std::int64_t col = 0; col < p_.cols; ++col) {
    double& value = values[col];
    if (p_.adds) value = rounded(p_.dtype, value + residual_(row, col));
    if (p_.kind == RowKind::softmax) value = std::exp(value);
    total += value;
  }
  const auto mean = static_cast<double>(p_.kind == RowKind::layer_norm ? total / cols : 0);
  long double squares = 0;
  for (const double value : values) squares += (value - mean) * (value - mean);
  const auto divisor = static_cast<double>(p_.kind == RowKind::softmax ? total : std::sqrt(squares / cols + eps));

  const double unit = 64 * rounding_of(p_.dtype == DType::f64 ? DType::f64 : DType::f32);
  double worst = 0;
  for (std::int64_t col = 0; col < p_.cols; ++col) {
    const double weight = p_.kind == RowKind::softmax ? 1 : weight_(0, col) + (p_.zero_centered ? 1 : 0);
    const double bias = p_.kind == RowKind::layer_norm ? bias_(0, col) : 0;
    const double scaled = (values[col] - mean) / divisor * weight;
    const double shifted = p_.kind == RowKind::layer_norm ? std::abs(bias) + std::abs(weight) / divisor : 0;
    if (p_.quantizes()) {
      worst = worse(worst, quantized_error(out_(row, col), scales_(row, p_.scales == RowScales::row ? 0 : col / 128),
                                           scaled, unit * std::abs(scaled), p_.out));
      continue;
    }
    worst = worse(worst, strict_error_of(out_(row, col), scaled + bias, unit * (std::abs(scaled) + shifted), p_.out));
  }
  return worst;
}

}  // namespace tilemint::ops
