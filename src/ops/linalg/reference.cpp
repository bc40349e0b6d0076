#include "ops/linalg/reference.hpp"

#include <cmath>
#include <numeric>

namespace tilemint::ops {
namespace {

using Column = std::vector<long double>;
using Elements = std::function<double(std::int64_t, std::int64_t)>;

enum class Half { both, lower, unit_lower, upper, unit_upper };

/// That part of a matrix with so many rows, or its transpose, times x.
Column times(const Elements& matrix, Half half, bool transposed, std::int64_t rows, const Column& x) {
  const bool is_lower = half == Half::lower || half == Half::unit_lower;
  Column product(static_cast<std::size_t>(rows));
  for (std::int64_t i = 0; i < rows; ++i) {
    for (std::int64_t j = 0; j < std::ssize(x); ++j) {
      const auto [row, col] = transposed ? std::pair(j, i) : std::pair(i, j);
      if (half != Half::both && (is_lower ? col > row : col < row)) continue;
      product[i] +=
          (row == col && (half == Half::unit_lower || half == Half::unit_upper) ? 1 : matrix(row, col)) * x[j];
    }
  }
  return product;
}

long double norm_of(const Column& x) { return std::sqrt(std::inner_product(x.begin(), x.end(), x.begin(), 0.0L)); }

}  // namespace

Linalg::Reference::Reference(const LinalgProblem& problem, StreamRef stream) : SampleCall(stream), p_(problem) {
  condition_inputs();
}

Linalg::Reference::Batch Linalg::Reference::batch_of(std::int64_t rows, std::int64_t cols, Storage storage,
                                                     bool is_output) {
  const bool by_columns = storage == Storage::column_major;
  const auto [lines, length] = by_columns ? std::pair(cols, rows) : std::pair(rows, cols);
  SampleRows& sample = is_output ? output(p_.dtype, p_.batch * lines, length, storage != Storage::unaligned)
                                 : input(p_.dtype, p_.batch * lines, length, storage != Storage::unaligned);
  const std::int64_t pitch = sample.tensor().stride(0);
  const Tensor view(sample.tensor().data(), p_.dtype, {p_.batch, lines, length}, {lines * pitch, pitch, 1});
  return {sample, by_columns ? view.transposed() : view};
}

/// Triangles are made well conditioned, with or without their diagonals, and so is what Cholesky factors.
void Linalg::Reference::condition_inputs() {
  const auto size = static_cast<std::int64_t>(size_of(p_.dtype));
  if (p_.is_square()) {
    const std::int64_t start = static_cast<const std::byte*>(a_.view.data()) - a_.sample.data();
    const double scale = 0.2 / std::sqrt(static_cast<double>(p_.n));
    a_.sample.assign_bytes([&](std::span<std::byte> bytes) {
      for (std::int64_t line = 0; line < p_.batch * p_.n; ++line) {
        const auto [matrix, i] = std::div(line, p_.n);
        for (std::int64_t j = 0; j < p_.n; ++j) {
          std::byte* const element = &bytes[start + a_.offset(matrix, i, j) * size];
          write_number(p_.dtype, element, scale * read_number(p_.dtype, element) + (i == j ? 2 : 0));
        }
      }
    });
  }
  if (p_.routine < Routine::lu_solve || p_.n == 0) return;
  const std::int64_t pitch = vector_.tensor().stride(0);
  const auto entry = [&](std::int64_t number) -> double {
    const auto [matrix, j] = std::div(number, pitch);
    if (j >= p_.n) return 0;
    if (p_.routine == Routine::lu_solve) return static_cast<double>(j + 1 + (j * 7919 + matrix) % (p_.n - j));
    double squares = 1;
    for (std::int64_t i = j + 1; i < p_.m; ++i) squares += std::pow(a_(matrix, i, j), 2);
    return 2 / squares;
  };
  vector_.assign(entry, p_.batch * pitch);
}

double Linalg::Reference::error(bool /*thorough*/) const {
  return worst_of_rows(p_.batch, p_.m * p_.n, [&](std::int64_t matrix) { return error_in(matrix); });
}

double Linalg::Reference::error_in(std::int64_t matrix) const {
  const auto elements = [&](const Batch& batch) -> Elements {
    return [&batch, matrix](std::int64_t row, std::int64_t col) { return batch(matrix, row, col); };
  };
  const Elements a = elements(a_);
  const Elements out = elements(out_);
  const std::int64_t m = p_.m;
  const std::int64_t count = p_.diagonal();
  const auto in_turn = [&](bool backwards, const auto& f) {
    for (std::int64_t j = 0; j < count; ++j) f(backwards ? count - 1 - j : j);
  };
  const auto permuted = [&](Column x, bool transposed) {
    in_turn(!transposed, [&](std::int64_t j) {
      std::swap(x[j], x[std::clamp<std::int64_t>(std::llround(vector_(matrix, j)) - 1, 0, m - 1)]);
    });
    return x;
  };
  const auto reflected = [&](const Elements& v, Column x, bool transposed) {
    in_turn(!transposed, [&](std::int64_t j) {
      long double product = x[j];
      for (std::int64_t i = j + 1; i < m; ++i) product += v(i, j) * x[i];
      for (std::int64_t i = j; i < m; ++i) x[i] -= vector_(matrix, j) * product * (i == j ? 1 : v(i, j));
    });
    return x;
  };

  // Both sides of the routine's equation, times a vector.
  Column probe(static_cast<std::size_t>(p_.is_factorization() ? p_.n : p_.k));
  std::ranges::generate(probe, [i = 0]() mutable { return std::sin(++i * 1.7); });
  const Column x = p_.is_factorization() ? probe : times(out, Half::both, false, m, probe);
  Column wanted = times(p_.is_factorization() ? a : elements(b_), Half::both, false, m, probe);
  Column got;
  switch (p_.routine) {
    case Routine::cholesky:
      wanted = times([&](std::int64_t i, std::int64_t j) { return a(std::max(i, j), std::min(i, j)); }, Half::both,
                     false, m, x);
      got = times(out, Half::both, false, m, times(out, Half::both, true, m, x));
      break;
    case Routine::lu_factor:
      got = permuted(times(out, Half::unit_lower, false, m, times(out, Half::upper, false, count, x)), false);
      break;
    case Routine::geqrf: got = reflected(out, times(out, Half::upper, false, m, x), false); break;
    case Routine::qr:
      got = times(elements(r_), Half::both, false, r_.view.extent(1), x);
      if (p_.mode != QrMode::r) got = times(out, Half::both, false, m, got);
      if (p_.mode == QrMode::r) got = {norm_of(got)};
      if (p_.mode == QrMode::r) wanted = {norm_of(wanted)};
      break;
    case Routine::solve_triangular:
      got = times(a,
                  p_.upper  ? (p_.unit ? Half::unit_upper : Half::upper)
                  : p_.unit ? Half::unit_lower
                            : Half::lower,
                  false, m, x);
      break;
    case Routine::cholesky_solve: got = times(a, Half::lower, false, m, times(a, Half::lower, true, m, x)); break;
    case Routine::lu_solve:
      got = p_.transposed ? times(a, Half::upper, true, m, times(a, Half::unit_lower, true, m, permuted(x, true)))
                          : permuted(times(a, Half::unit_lower, false, m, times(a, Half::upper, false, m, x)), false);
      break;
    case Routine::ormqr:
      got = x;
      wanted = reflected(a, wanted, p_.transposed);
      break;
  }
  const long double size = norm_of(wanted);
  std::ranges::transform(got, wanted, got.begin(), std::minus());
  // Rounding errors add up like the root of their number. In LU the elements also grow, by about as much.
  const double root = std::sqrt(static_cast<double>(count));
  const double allowed = rounding_of(p_.dtype) * (32 + 8 * root + (p_.routine == Routine::lu_factor ? root * root : 0));
  return size == 0 ? worse(0, static_cast<double>(norm_of(got)))
                   : worse(0, static_cast<double>(norm_of(got) / size) / allowed);
}

}  // namespace tilemint::ops
