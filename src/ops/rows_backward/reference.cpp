#include "ops/rows_backward/reference.hpp"

#include <cmath>
#include <numeric>

namespace tilemint::ops {

double RowsBackward::Reference::error(bool /*thorough*/) const {
  if (grad_x_.count_written() != p_.rows * p_.cols) return HUGE_VAL;
  const double of_rows = worst_of_rows(p_.rows, p_.cols, [&](std::int64_t row) { return error_in(row); });
  return p_.kind == RowKind::softmax ? of_rows : worse(of_rows, error_of_weights());
}

std::pair<double, double> RowsBackward::Reference::moments_of(std::int64_t row) const {
  if (p_.kind == RowKind::softmax) return {0, 1};
  const std::vector<double> values = x_.values(row);
  const auto cols = static_cast<long double>(p_.cols);
  const long double mean =
      p_.kind == RowKind::layer_norm ? std::accumulate(values.begin(), values.end(), 0.0L) / cols : 0;
  long double squares = 0;
  for (const double value : values) squares += (value - mean) * (value - mean);
  return {static_cast<double>(mean), static_cast<double>(1 / std::sqrt(squares / cols + eps))};
}

double RowsBackward::Reference::error_in(std::int64_t row) const {
  const bool is_softmax = p_.kind == RowKind::softmax;
  const auto [mean, rstd] = moments_of(row);
  const auto normed = [&, mean = mean, rstd = rstd](std::int64_t col) { return (x_(row, col) - mean) * rstd; };
  const auto g = [&](std::int64_t col) { return grad_out_(row, col) * (is_softmax ? 1 : weight_(0, col)); };
  const double share = is_softmax ? 1 : 1 / static_cast<double>(p_.cols);
  long double shift = 0;
  long double projection = 0;
  double size = 0;
  for (std::int64_t col = 0; col < p_.cols; ++col) {
    if (p_.kind == RowKind::layer_norm) shift += g(col) * share;
    projection += g(col) * normed(col) * share;
    size += std::abs(g(col)) * (1 + std::abs(normed(col))) * share;
  }
  const double unit = 64 * rounding_of(p_.number());
  double worst = 0;
  for (std::int64_t col = 0; col < p_.cols; ++col) {
    const double added = p_.adds ? grad_sum_(row, col) : 0;
    const auto exact = static_cast<double>(is_softmax ? normed(col) * (g(col) - projection)
                                                      : (g(col) - shift - normed(col) * projection) * rstd + added);
    const double terms =
        (std::abs(g(col)) + size) * (1 + std::abs(normed(col))) * rstd * (1 + std::abs(mean) * rstd) + std::abs(added);
    worst = worse(worst, strict_error_of(grad_x_(row, col), exact, unit * terms, p_.grad_x));
  }
  return worst;
}

double RowsBackward::Reference::error_of_weights() const {
  std::vector<std::pair<double, double>> moments;
  for (std::int64_t row = 0; row < p_.rows; ++row) moments.push_back(moments_of(row));
  const double unit = 64 * rounding_of(p_.number());
  return worst_error({1, 1, p_.cols}, 64, [&](const Point& at) {
    long double of_weight = 0;
    long double of_bias = 0;
    double size = 0;
    for (std::int64_t row = 0; row < p_.rows; ++row) {
      const auto [mean, rstd] = moments[row];
      of_weight += grad_out_(row, at[2]) * (x_(row, at[2]) - mean) * rstd;
      of_bias += grad_out_(row, at[2]);
      size += std::abs(grad_out_(row, at[2])) * (1 + (std::abs(x_(row, at[2])) + std::abs(mean)) * rstd);
    }
    const auto error_in = [&](const SampleRows& got, long double exact) {
      return strict_error_of(got(0, at[2]), static_cast<double>(exact), unit * size, p_.weight);
    };
    return worse(error_in(grad_weight_, of_weight), p_.kind == RowKind::layer_norm ? error_in(grad_bias_, of_bias) : 0);
  });
}

}  // namespace tilemint::ops
