// The factorizations, in place. They recurse on halves of the columns, so that most of the work is in products with a
// long k, which emulation needs. A status is [batch], and starts as zeros.
#pragma once

#include "ops/linalg/blas.hpp"

namespace tilemint::ops {

/// Of the lower triangle. It overwrites some of the other.
void factor_cholesky(Blas& blas, const Matrices& a, const Tensor& status);

void factor_lu(Blas& blas, const Matrices& a, const Tensor& pivots, const Tensor& status);
/// b = P^T b, or with `reverse` P b.
void interchange_rows(Blas& blas, const Matrices& b, const Tensor& pivots, bool reverse);

void factor_qr(Blas& blas, const Matrices& a, const Tensor& tau);

enum class Reflection {
  q,
  transposed_q,
  q_of_identity,  ///< c starts as the first columns of the identity, whose zeros need no work.
};
/// Multiplies c from the left.
void apply_reflectors(Blas& blas, const Matrices& factors, const Tensor& tau, const Matrices& c, Reflection reflection);

}  // namespace tilemint::ops
