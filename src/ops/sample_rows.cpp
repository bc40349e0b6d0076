#include "ops/sample_rows.hpp"

#include <algorithm>
#include <cmath>

#include "base/integers.hpp"
#include "base/tensor/dtype.hpp"

namespace tilemint::ops {
namespace {

std::int64_t pitch_of(DType dtype, std::int64_t cols, bool aligned) {
  return aligned ? round_up(cols, 16 / static_cast<std::int64_t>(size_of(dtype))) : cols;
}

}  // namespace

SampleRows::SampleRows(StreamRef stream, DType dtype, std::int64_t rows, std::int64_t cols, bool aligned,
                       std::uint64_t seed)
    : Sample(stream, dtype, rows * pitch_of(dtype, cols, aligned) + 1),
      tensor_(data() + (aligned || (rows > 1 && pitch_of(dtype, cols, true) != cols) ? 0 : size_of(dtype)), dtype,
              {rows, cols}, {pitch_of(dtype, cols, aligned), 1}) {
  if (seed != 0) randomize(seed, is_float(dtype) ? 1 : 1000);
}

std::vector<double> SampleRows::values(std::int64_t row) const {
  std::vector<double> all(static_cast<std::size_t>(tensor_.extent(1)));
  for (std::int64_t col = 0; col < tensor_.extent(1); ++col) all[col] = (*this)(row, col);
  return all;
}

double worst_of_rows(std::int64_t rows, std::int64_t cols, const std::function<double(std::int64_t)>& error_in) {
  const std::int64_t count = std::min(rows, 2 + (1 << 22) / (cols + 64));
  double worst = 0;
  for (std::int64_t i = 0; i < count; ++i)
    worst = worse(worst, error_in(count == 1 ? 0 : i * (rows - 1) / (count - 1)));
  return worst;
}

double strict_error_of(double got, double exact, double slack, DType dtype) {
  if (got == exact || (std::isinf(got) && got == rounded(dtype, exact))) return 0;
  const double subnormal = dtype == DType::f16 ? 0x1p-25 : 0;
  return std::abs(got - exact) / (slack + (std::abs(exact) + slack) * rounding_of(dtype) + subnormal);
}

double rounded(DType dtype, double value) {
  std::uint64_t element = 0;
  write_number(dtype, &element, value);
  return read_number(dtype, &element);
}

}  // namespace tilemint::ops
