// The entry points of the factorizations and the solves.
#include "ops/linalg/reference.hpp"

namespace tilemint {
namespace ops {

Problem parse_cholesky(const Fields::Values& values) { return parse<Linalg>(values, {.routine = Routine::cholesky}); }
Problem parse_lu_factor(const Fields::Values& values) { return parse<Linalg>(values, {.routine = Routine::lu_factor}); }
Problem parse_geqrf(const Fields::Values& values) { return parse<Linalg>(values, {.routine = Routine::geqrf}); }
Problem parse_qr(const Fields::Values& values) { return parse<Linalg>(values, {.routine = Routine::qr}); }
Problem parse_solve_triangular(const Fields::Values& values) {
  return parse<Linalg>(values, {.routine = Routine::solve_triangular});
}
Problem parse_cholesky_solve(const Fields::Values& values) {
  return parse<Linalg>(values, {.routine = Routine::cholesky_solve});
}
Problem parse_lu_solve(const Fields::Values& values) { return parse<Linalg>(values, {.routine = Routine::lu_solve}); }
Problem parse_ormqr(const Fields::Values& values) { return parse<Linalg>(values, {.routine = Routine::ormqr}); }

}  // namespace ops

void cholesky(StreamRef stream, const Tensor& a, const Tensor& out, const std::optional<Tensor>& info,
              const CholeskyOptions& options) {
  ops::run_and_check(stream, "cholesky", a, info, options.check, [&](const std::optional<Tensor>& status) {
    ops::run<ops::Linalg>(stream, ops::CholeskyArguments{a, out, status, options});
  });
}

Problem cholesky_problem(const Tensor& a, const Tensor& out, const std::optional<Tensor>& info,
                         const CholeskyOptions& options) {
  return ops::problem_of<ops::Linalg>(ops::CholeskyArguments{a, out, info, options});
}

void lu_factor(StreamRef stream, const Tensor& a, const Tensor& lu, const Tensor& pivots,
               const std::optional<Tensor>& info, const FactorOptions& options) {
  ops::run_and_check(stream, "lu_factor", a, info, options.check, [&](const std::optional<Tensor>& status) {
    ops::run<ops::Linalg>(stream, ops::LuFactorArguments{a, lu, pivots, status, options});
  });
}

Problem lu_factor_problem(const Tensor& a, const Tensor& lu, const Tensor& pivots, const std::optional<Tensor>& info,
                          const FactorOptions& options) {
  return ops::problem_of<ops::Linalg>(ops::LuFactorArguments{a, lu, pivots, info, options});
}

void geqrf(StreamRef stream, const Tensor& a, const Tensor& factors, const Tensor& tau,
           const std::optional<Tensor>& info, const FactorOptions& options) {
  ops::run_and_check(stream, "geqrf", a, info, options.check, [&](const std::optional<Tensor>& status) {
    ops::run<ops::Linalg>(stream, ops::GeqrfArguments{a, factors, tau, status, options});
  });
}

Problem geqrf_problem(const Tensor& a, const Tensor& factors, const Tensor& tau, const std::optional<Tensor>& info,
                      const FactorOptions& options) {
  return ops::problem_of<ops::Linalg>(ops::GeqrfArguments{a, factors, tau, info, options});
}

void qr(StreamRef stream, const Tensor& a, const Tensor& q, const Tensor& r, const std::optional<Tensor>& info,
        const QrOptions& options) {
  ops::run_and_check(stream, "qr", a, info, options.check, [&](const std::optional<Tensor>& status) {
    ops::run<ops::Linalg>(stream, ops::QrArguments{a, q, r, status, options});
  });
}

Problem qr_problem(const Tensor& a, const Tensor& q, const Tensor& r, const std::optional<Tensor>& info,
                   const QrOptions& options) {
  return ops::problem_of<ops::Linalg>(ops::QrArguments{a, q, r, info, options});
}

void solve_triangular(StreamRef stream, const Tensor& a, const Tensor& b, const Tensor& out,
                      const std::optional<Tensor>& info, const SolveTriangularOptions& options) {
  ops::run_and_check(stream, "solve_triangular", out, info, options.check, [&](const std::optional<Tensor>& status) {
    ops::run<ops::Linalg>(stream, ops::SolveTriangularArguments{a, b, out, status, options});
  });
}

Problem solve_triangular_problem(const Tensor& a, const Tensor& b, const Tensor& out, const std::optional<Tensor>& info,
                                 const SolveTriangularOptions& options) {
  return ops::problem_of<ops::Linalg>(ops::SolveTriangularArguments{a, b, out, info, options});
}

void cholesky_solve(StreamRef stream, const Tensor& b, const Tensor& factor, const Tensor& out,
                    const CholeskySolveOptions& options) {
  ops::run<ops::Linalg>(stream, ops::CholeskySolveArguments{b, factor, out, options});
}

Problem cholesky_solve_problem(const Tensor& b, const Tensor& factor, const Tensor& out,
                               const CholeskySolveOptions& options) {
  return ops::problem_of<ops::Linalg>(ops::CholeskySolveArguments{b, factor, out, options});
}

void lu_solve(StreamRef stream, const Tensor& lu, const Tensor& pivots, const Tensor& b, const Tensor& out,
              const LuSolveOptions& options) {
  ops::run<ops::Linalg>(stream, ops::LuSolveArguments{lu, pivots, b, out, options});
}

Problem lu_solve_problem(const Tensor& lu, const Tensor& pivots, const Tensor& b, const Tensor& out,
                         const LuSolveOptions& options) {
  return ops::problem_of<ops::Linalg>(ops::LuSolveArguments{lu, pivots, b, out, options});
}

void ormqr(StreamRef stream, const Tensor& factors, const Tensor& tau, const Tensor& c, const Tensor& out,
           const OrmqrOptions& options) {
  ops::run<ops::Linalg>(stream, ops::OrmqrArguments{factors, tau, c, out, options});
}

Problem ormqr_problem(const Tensor& factors, const Tensor& tau, const Tensor& c, const Tensor& out,
                      const OrmqrOptions& options) {
  return ops::problem_of<ops::Linalg>(ops::OrmqrArguments{factors, tau, c, out, options});
}

}  // namespace tilemint
