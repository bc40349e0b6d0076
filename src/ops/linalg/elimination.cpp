// Cholesky and LU, by the recursions of Gustavson and Toledo.
#include "ops/linalg/algorithms.hpp"

namespace tilemint::ops {
namespace {

/// `a` is the columns from `first` on of a matrix, from their diagonal down.
void cholesky_columns(Blas& blas, const Matrices& a, std::int64_t first, const Tensor& status) {
  const std::int64_t width = a.cols();
  if (width <= kernels::leaf_order) {
    const Matrices diagonal = a.rows(0, width);
    blas.to.launch(blas.kernel("cholesky.cuh", "factor_diagonal_block"), Grid{a.batch(), 256},
                   {diagonal.tensor, first, status});
    return blas.solve({diagonal}, a.rows(width).transposed());
  }
  const std::int64_t half = recursive_split(width, kernels::leaf_order);
  cholesky_columns(blas, a.cols(0, half), first, status);
  const Matrices below = a.cols(0, half).rows(half);
  blas.subtract_product(a.trailing(half), below, below.rows(0, width - half).transposed(), {.above = 0});
  cholesky_columns(blas, a.trailing(half), first + half, status);
}

void launch_interchanges(Blas& blas, const Matrices& a, const Tensor& pivots, std::int64_t first, bool reverse,
                         std::int64_t skipped) {
  blas.to.launch(blas.kernel("lu.cuh", "interchange_rows"), Grid{a.batch() * ceil_div(a.cols(), 32), 256},
                 {a.tensor, pivots, first, reverse, skipped, blas.to.fault_word()});
}

struct LuRecursion {
  Blas& blas;
  const Matrices& a;
  const Tensor& pivots;
  const Tensor& status;

  /// Factors the columns up to `middle`, and updates those from there to `end`.
  void factor_and_update(std::int64_t begin, std::int64_t middle, std::int64_t end) const {
    factor(begin, middle);
    const std::int64_t last = std::min(middle, a.rows());
    const Matrices left = a.cols(begin, last);
    const Matrices right = a.cols(middle, end);
    blas.solve({.matrices = left.rows(begin, last), .unit = true}, right.rows(begin, last));
    blas.subtract_product(right.rows(last), left.rows(last), right.rows(begin, last));
  }

  void factor(std::int64_t begin, std::int64_t end) const {
    if (const std::int64_t leaf = blas.panel_width(a.rows() - begin); end - begin > leaf) {
      const std::int64_t middle = begin + recursive_split(end - begin, leaf);
      factor_and_update(begin, middle, end);
      return factor(middle, end);
    }
    const Tensor own = pivots.slice(1, begin, std::min(end, a.rows()));
    blas.factor_panel("lu.cuh", "factor_lu_panel", a.cols(begin, end).rows(begin), {own, begin, status});
    // All other columns follow at once, so no level of the recursion has interchanges left to make.
    if (a.cols() > end - begin) launch_interchanges(blas, a, own, begin, false, end - begin);
  }
};

}  // namespace

void factor_cholesky(Blas& blas, const Matrices& a, const Tensor& status) { cholesky_columns(blas, a, 0, status); }

void factor_lu(Blas& blas, const Matrices& a, const Tensor& pivots, const Tensor& status) {
  // Interchanging the rows of a column-major matrix moves a sector for each element. Two transposes cost far less.
  if (a.column_major && a.rows() == a.cols() && a.rows() >= 4096) {
    const Tensor rows = a.tensor.transposed();
    const auto transpose = [&] {
      blas.to.launch(blas.kernel("copy.cuh", "transpose_in_place"),
                     Grid{a.batch() * ceil_div(a.rows(), 32) * ceil_div(a.rows(), 32), 256}, {rows});
    };
    transpose();
    factor_lu(blas, {rows}, pivots, status);
    return transpose();
  }
  blas.prepare_panels(a.rows());
  LuRecursion{blas, a, pivots, status}.factor_and_update(0, columns_in_panels(a), a.cols());
}

void interchange_rows(Blas& blas, const Matrices& b, const Tensor& pivots, bool reverse) {
  launch_interchanges(blas, b, pivots, 0, reverse, 0);
}

}  // namespace tilemint::ops
