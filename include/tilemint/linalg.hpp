// Written by scripts/generate from src/ops/linalg/schema.toml. Do not edit.
// Factorizations and solves in f64 and f32, with LAPACK's conventions. See docs/linalg.md.
#pragma once

#include <optional>
#include <span>

#include "tilemint/code.hpp"
#include "tilemint/problem.hpp"

namespace tilemint {

enum class QrMode : std::uint8_t {
  reduced,   ///< With k = min(m, n), q is [m, k] and r is [k, n].
  complete,  ///< q is [m, m], and r is [m, n].
  r,         ///< q has no elements, and r is [k, n].
};

struct CholeskyOptions {
  /// The upper triangle of a is read, and gives U with a = U^T U.
  bool upper = false;
  /// Waits for the stream, and fails with bad_matrix if a status is not 0.
  bool check = false;
  /// The updates run on the 8-bit tensor cores, where that is faster.
  bool emulate = false;
  /// The most bytes that it may use for that; 0 for 4 GiB.
  std::size_t scratch_limit = 0;
  Scratch scratch{};
};

struct FactorOptions {
  /// Waits for the stream, and fails with bad_matrix if a status is not 0.
  bool check = false;
  /// These two are as for cholesky.
  bool emulate = false;
  std::size_t scratch_limit = 0;
  Scratch scratch{};
};

struct QrOptions {
  QrMode mode = QrMode::reduced;
  /// Waits for the stream, and fails with bad_matrix if a status is not 0.
  bool check = false;
  /// These two are as for cholesky.
  bool emulate = false;
  std::size_t scratch_limit = 0;
  Scratch scratch{};
};

struct SolveTriangularOptions {
  /// Which triangle of a is read.
  bool upper = false;
  /// From the left it solves a x = b, and from the right x a = b.
  bool left = true;
  /// The diagonal is not read, and counts as ones.
  bool unitriangular = false;
  /// Waits for the stream, and fails with bad_matrix if a status is not 0.
  bool check = false;
  /// These two are as for cholesky.
  bool emulate = false;
  std::size_t scratch_limit = 0;
  Scratch scratch{};
};

struct CholeskySolveOptions {
  /// Waits for the stream, and fails with bad_matrix if a status is not 0.
  bool upper = false;
  /// These two are as for cholesky.
  bool emulate = false;
  std::size_t scratch_limit = 0;
  Scratch scratch{};
};

struct LuSolveOptions {
  /// From the left it solves a x = b, and from the right x a = b.
  bool left = true;
  /// With a^T in place of a.
  bool adjoint = false;
  /// These are as for cholesky.
  bool emulate = false;
  std::size_t scratch_limit = 0;
  Scratch scratch{};
};

struct OrmqrOptions {
  /// From the left it gives Q c, and from the right c Q.
  bool left = true;
  /// With Q^T in place of Q.
  bool transpose = false;
  /// These are as for cholesky.
  bool emulate = false;
  std::size_t scratch_limit = 0;
  Scratch scratch{};
};

/// LAPACK's potrf: out gets L, with a = L L^T and zeros above the diagonal, from the lower triangle of a [..., n, n].
/// out may be a. info [...], of i32, gets 0, or the order of the first leading minor that is not positive definite.
TILEMINT_API void cholesky(StreamRef stream, const Tensor& a, const Tensor& out, const std::optional<Tensor>& info = {},
                           const CholeskyOptions& options = {});
/// The Problem of that call, to prepare or to ask for its scratch. Pointers count only by their alignment.
TILEMINT_API Problem cholesky_problem(const Tensor& a, const Tensor& out, const std::optional<Tensor>& info = {},
                                      const CholeskyOptions& options = {});

/// LAPACK's getrf: a [..., m, n] = P L U. lu gets U, and L below its diagonal, and may be a. Row i, counted from 1, was
/// interchanged with row pivots[..., i - 1], of i32. info gets 0, the number of U's first zero on the diagonal, or -4
/// if a is not finite.
TILEMINT_API void lu_factor(StreamRef stream, const Tensor& a, const Tensor& lu, const Tensor& pivots,
                            const std::optional<Tensor>& info = {}, const FactorOptions& options = {});
/// The Problem of that call, to prepare or to ask for its scratch. Pointers count only by their alignment.
TILEMINT_API Problem lu_factor_problem(const Tensor& a, const Tensor& lu, const Tensor& pivots,
                                       const std::optional<Tensor>& info = {}, const FactorOptions& options = {});

/// LAPACK's geqrf: a [..., m, n] = Q R. factors gets R, and the Householder reflectors below its diagonal, and may be
/// a. tau [..., min(m, n)] gets their scales. info gets 0, or -4 if a is not finite.
TILEMINT_API void geqrf(StreamRef stream, const Tensor& a, const Tensor& factors, const Tensor& tau,
                        const std::optional<Tensor>& info = {}, const FactorOptions& options = {});
/// The Problem of that call, to prepare or to ask for its scratch. Pointers count only by their alignment.
TILEMINT_API Problem geqrf_problem(const Tensor& a, const Tensor& factors, const Tensor& tau,
                                   const std::optional<Tensor>& info = {}, const FactorOptions& options = {});

/// a [..., m, n] = q r, where the columns of q are orthonormal and r is upper triangular. info is as for geqrf.
TILEMINT_API void qr(StreamRef stream, const Tensor& a, const Tensor& q, const Tensor& r,
                     const std::optional<Tensor>& info = {}, const QrOptions& options = {});
/// The Problem of that call, to prepare or to ask for its scratch. Pointers count only by their alignment.
TILEMINT_API Problem qr_problem(const Tensor& a, const Tensor& q, const Tensor& r,
                                const std::optional<Tensor>& info = {}, const QrOptions& options = {});

/// LAPACK's trtrs: out gets the x of a x = b, and may be b. a is [..., n, n], and b [..., n, k] or [n]. info has the
/// batch dimensions of out, and gets 0, or the number of the first zero on a's diagonal.
TILEMINT_API void solve_triangular(StreamRef stream, const Tensor& a, const Tensor& b, const Tensor& out,
                                   const std::optional<Tensor>& info = {}, const SolveTriangularOptions& options = {});
/// The Problem of that call, to prepare or to ask for its scratch. Pointers count only by their alignment.
TILEMINT_API Problem solve_triangular_problem(const Tensor& a, const Tensor& b, const Tensor& out,
                                              const std::optional<Tensor>& info = {},
                                              const SolveTriangularOptions& options = {});

/// LAPACK's potrs: solves a x = b from the factor that cholesky gave. b is [..., n, k] or [n], and may be out.
TILEMINT_API void cholesky_solve(StreamRef stream, const Tensor& b, const Tensor& factor, const Tensor& out,
                                 const CholeskySolveOptions& options = {});
/// The Problem of that call, to prepare or to ask for its scratch. Pointers count only by their alignment.
TILEMINT_API Problem cholesky_solve_problem(const Tensor& b, const Tensor& factor, const Tensor& out,
                                            const CholeskySolveOptions& options = {});

/// LAPACK's getrs: solves a x = b from what lu_factor gave. b is [..., n, k] or [n], and may be out.
TILEMINT_API void lu_solve(StreamRef stream, const Tensor& lu, const Tensor& pivots, const Tensor& b, const Tensor& out,
                           const LuSolveOptions& options = {});
/// The Problem of that call, to prepare or to ask for its scratch. Pointers count only by their alignment.
TILEMINT_API Problem lu_solve_problem(const Tensor& lu, const Tensor& pivots, const Tensor& b, const Tensor& out,
                                      const LuSolveOptions& options = {});

/// LAPACK's ormqr: multiplies c by the [m, m] Q of what geqrf gave. c is [..., m, k] or [m], and may be out.
TILEMINT_API void ormqr(StreamRef stream, const Tensor& factors, const Tensor& tau, const Tensor& c, const Tensor& out,
                        const OrmqrOptions& options = {});
/// The Problem of that call, to prepare or to ask for its scratch. Pointers count only by their alignment.
TILEMINT_API Problem ormqr_problem(const Tensor& factors, const Tensor& tau, const Tensor& c, const Tensor& out,
                                   const OrmqrOptions& options = {});

}  // namespace tilemint
