// The kernels at the leaves of the factorizations, beside LAPACK's unblocked algorithms. A team of several blocks
// cannot run here, so a tall panel is streamed by one.
#include "linalg/cholesky.cuh"
#include "linalg/copy.cuh"
#include "linalg/lu.cuh"
#include "linalg/qr.cuh"
#include "linalg/substitute.cuh"
#include "simt/data.hpp"

using namespace test;

namespace {

template <class T>
Tensor<T, 3> as_batch(Matrix<T>& matrix) {
  const Tensor<T> view = matrix.view();
  return {view.data, {1, matrix.rows, matrix.cols}, {0, view.strides[0], view.strides[1]}};
}

Matrix<f64> gaussian(Random& random, Index rows, Index cols, double diagonal = 0) {
  Matrix<f64> matrix(rows, cols, any_strides(random));
  matrix.fill([&](Index /*col*/) { return std::normal_distribution<double>()(random); });
  for (Index i = 0; i < std::min(rows, cols); ++i) matrix(i, i) += diagonal;
  return matrix;
}

void check_near(const Matrix<f64>& got, const Matrix<f64>& wanted, double scale = 1) {
  for (std::size_t at = 0; at < wanted.memory.size(); ++at) {
    if (got.memory[at] != wanted.memory[at] && !(std::abs(got.memory[at] - wanted.memory[at]) < 1e-12 * scale))
      FAIL("element " << at << " of the memory is " << got.memory[at] << ", not " << wanted.memory[at]);
  }
  SUCCEED();
}

int run_cholesky(Random& random, Matrix<f64>& a) {
  int status = 0;
  simt::launch(random, {1, 256}, [&] { factor_diagonal_block<f64>(as_batch(a), 1000, host::tensor(&status, 1)); });
  return status;
}

/// Gives the pivots, and then the status.
std::vector<int> run_lu(Random& random, Matrix<f64>& a) {
  Matrix<f64> spill(a.rows, a.rows > panel_block_rows ? a.cols : 0);
  std::vector<int> results(a.cols + 1);
  simt::launch(random, {1, 256}, [&] {
    (spill.cols == 0 ? factor_lu_panel<f64, true>
                     : factor_lu_panel<f64, false>)(as_batch(a), 1, as_batch(spill), nullptr, 1,
                                                    host::tensor(results.data(), 1, a.cols), 0,
                                                    host::tensor(&results.back(), 1));
  });
  return results;
}

std::vector<int> getf2(Matrix<f64>& a) {
  std::vector<int> results(a.cols + 1);
  for (Index j = 0; j < a.cols; ++j) {
    Index pivot = j;
    for (Index i = j; i < a.rows; ++i) pivot = std::abs(a(i, j)) > std::abs(a(pivot, j)) ? i : pivot;
    results[j] = static_cast<int>(pivot + 1);
    for (Index k = 0; k < a.cols; ++k) std::swap(a(j, k), a(pivot, k));
    if (a(j, j) == 0 && results.back() == 0) results.back() = static_cast<int>(j + 1);
    for (Index i = j + 1; i < a.rows && a(j, j) != 0; ++i) {
      a(i, j) /= a(j, j);
      for (Index k = j + 1; k < a.cols; ++k) a(i, k) = std::fma(-a(i, j), a(j, k), a(i, k));
    }
  }
  return results;
}

Matrix<f64> geqr2(Matrix<f64>& a) {
  Matrix<f64> tau(1, a.cols);
  for (Index j = 0; j < a.cols; ++j) {
    Exact squares = 0;
    for (Index i = j + 1; i < a.rows; ++i) squares += Exact{a(i, j)} * a(i, j);
    tau[j] = 0;
    if (squares == 0) continue;
    const Exact alpha = a(j, j);
    const Exact beta = -std::copysign(std::sqrt(squares + alpha * alpha), alpha);
    tau[j] = static_cast<f64>((beta - alpha) / beta);
    for (Index i = j + 1; i < a.rows; ++i) a(i, j) /= static_cast<f64>(alpha - beta);
    a(j, j) = static_cast<f64>(beta);
    for (Index k = j + 1; k < a.cols; ++k) {
      f64 product = a(j, k);
      for (Index i = j + 1; i < a.rows; ++i) product += a(i, j) * a(i, k);
      for (Index i = j; i < a.rows; ++i) a(i, k) -= tau[j] * product * (i == j ? 1 : a(i, j));
    }
  }
  return tau;
}

}  // namespace

TEST_CASE("a diagonal block gets its Cholesky factor, and keeps its upper triangle") {
  const Index n = GENERATE(1, 15, 17, 100, 128);
  Random random(n);
  auto a = gaussian(random, n, n, 40);
  auto wanted = a;
  for (Index j = 0; j < n; ++j) {
    for (Index i = j; i < n; ++i) {
      for (Index k = 0; k < j; ++k) wanted(i, j) -= wanted(i, k) * wanted(j, k);
      wanted(i, j) = i == j ? std::sqrt(wanted(j, j)) : wanted(i, j) / wanted(j, j);
    }
  }
  auto bad = a;
  CHECK(run_cholesky(random, a) == 0);
  check_near(a, wanted);
  const Index row = pick(random, 0, n - 1);
  bad(row, n % 2 == 0 ? row : row / 2) = n % 2 == 0 ? -1 : NAN;
  CHECK(run_cholesky(random, bad) == 1000 + row + 1);
}

TEST_CASE("substitution solves with a triangle whose diagonal is its own, ones, given or subnormal") {
  const Index n = GENERATE(1, 9, 81, 128);
  SEEDED(4);
  const double scale = seed == 3 ? 0x1p-1030 : 1;
  auto l = gaussian(random, n, n, 20);
  auto b = gaussian(random, n, pick(random, 1, 70));
  for (f64& element : l.memory) element *= scale / 16;
  for (f64& element : b.memory) element *= scale;
  auto inverses = gaussian(random, 1, seed == 2 ? n : 0);
  auto wanted = b;
  for (Index col = 0; col < b.cols; ++col) {
    for (Index i = 0; i < n; ++i) {
      for (Index k = 0; k < i; ++k) wanted(i, col) -= l(i, k) * wanted(k, col);
      wanted(i, col) /= seed == 1 ? 1 : seed == 2 ? 1 / inverses[i] : l(i, i);
    }
  }
  simt::launch(random, {ceil_div(b.cols, sides_in_block), 128, false, 8 * triangle_elements},
               [&] { substitute<f64>(as_batch(l), as_batch(b), seed == 1, inverses.view()); });
  check_near(b, wanted, seed == 3 ? 100 : 1);
}

TEST_CASE("a panel of LU has the bits, pivots and status of getf2, with ties and zero columns too") {
  const Index rows = GENERATE(1, 31, 33, 256, 600);
  SEEDED(2);
  auto a = gaussian(random, rows, std::min<Index>(rows, seed == 0 ? 32 : 11));
  if (seed == 1) a.fill([&](Index col) { return col == 4 ? 0 : static_cast<f64>(pick(random, -2, 2)); });
  auto wanted = a;
  CHECK(run_lu(random, a) == getf2(wanted));
  check_equal(a, wanted);
}

TEST_CASE("rows are interchanged as one after another would be, forwards and in reverse") {
  const int count = GENERATE(1, 32, 75);
  SEEDED(2);
  auto a = gaussian(random, 90, 150);
  auto wanted = a;
  std::vector<int> pivots(count);
  for (int& pivot : pivots) pivot = static_cast<int>(pick(random, 1, 90));
  for (int step = 0; step < count; ++step) {
    const int j = seed == 1 ? count - 1 - step : step;
    for (Index col = 0; col < a.cols; ++col) {
      if (col < 7 || col >= 7 + 32) std::swap(wanted(7 + j, col), wanted(pivots[j] - 1, col));
    }
  }
  u64 fault = 0;
  const auto run = [&] {
    simt::launch(random, {ceil_div(a.cols, 32), 256}, [&] {
      interchange_rows<f64>(as_batch(a), host::tensor(pivots.data(), 1, count), 7, seed == 1, 32,
                            host::tensor(&fault, 1));
    });
  };
  run();
  check_equal(a, wanted);
  CHECK(fault == 0);
  pivots.back() = 91 * seed;
  run();
  CHECK(Fault::from_word(fault).kind == Fault::pivot);
}

TEST_CASE("a panel of QR has the reflectors of geqr2, where squares would overflow or underflow too") {
  const Index rows = GENERATE(1, 32, 200, 530);
  SEEDED(3);
  const double scale = std::array{1.0, 1e250, 1e-250}[seed];
  auto a = gaussian(random, rows, std::min<Index>(rows, seed == 0 ? 32 : 7));
  a.fill([&](Index col) { return col == 2 ? 0 : scale * std::normal_distribution<double>()(random); });
  auto wanted = a;
  const Matrix<f64> wanted_tau = geqr2(wanted);
  Matrix<f64> spill(rows, rows > panel_block_rows ? a.cols : 0);
  Matrix<f64> tau(1, a.cols);
  Matrix<f64> v(rows, a.cols);
  simt::launch(random, {1, 256}, [&] {
    (spill.cols == 0 ? factor_qr_panel<f64, true> : factor_qr_panel<f64, false>)(as_batch(a), 1, as_batch(spill),
                                                                                 nullptr, 1, tau.view(), as_batch(v));
  });
  check_near(tau, wanted_tau);
  auto wanted_v = v;
  for (Index i = 0; i < rows; ++i) {
    for (Index j = 0; j < a.cols; ++j) {
      wanted_v(i, j) = i > j ? wanted(i, j) : i == j ? 1 : 0;
      if (i <= j) a(i, j) /= scale;
      if (i <= j) wanted(i, j) /= scale;
    }
  }
  check_near(a, wanted);
  check_near(v, wanted_v);
}

TEST_CASE("a square matrix is transposed in place") {
  const Index n = GENERATE(1, 32, 77);
  Random random(n);
  auto a = gaussian(random, n, n);
  auto wanted = a;
  for (Index i = 0; i < n * n; ++i) wanted(i / n, i % n) = a(i % n, i / n);
  simt::launch(random, {ceil_div(n, 32) * ceil_div(n, 32), 256}, [&] { transpose_in_place<f64>(as_batch(a)); });
  check_equal(a, wanted);
}

TEST_CASE("a copy takes the part that is asked for, and finds what is not finite in it") {
  const auto part = GENERATE(MatrixPart::all, MatrixPart::lower, MatrixPart::lower_only, MatrixPart::unit_lower);
  SEEDED(2);
  auto from = gaussian(random, pick(random, 60, 140), pick(random, 60, 140));
  Matrix<f64> to(from.rows, from.cols, any_strides(random));
  from(3, 50) = HUGE_VAL;
  auto wanted = to;
  for (Index i = 0; i < from.rows; ++i) {
    for (Index j = 0; j < from.cols; ++j) {
      if (part == MatrixPart::all || j <= i) wanted(i, j) = i == j && part == MatrixPart::unit_lower ? 1 : from(i, j);
      if (j > i && (part == MatrixPart::lower || part == MatrixPart::unit_lower)) wanted(i, j) = 0;
    }
  }
  int status = 0;
  simt::launch(random, {ceil_div(to.rows, 64) * ceil_div(to.cols, 64), 256}, [&] {
    copy_matrix<f64>(as_batch(from), as_batch(to), static_cast<int>(part), host::tensor(&status, 1));
  });
  check_equal(to, wanted);
  CHECK(status == (part == MatrixPart::all ? status_not_finite : 0));
}
