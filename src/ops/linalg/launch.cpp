#include "ops/linalg/algorithms.hpp"
#include "ops/linalg/linalg.hpp"

namespace tilemint::ops {
namespace {

/// The launches of one slice.
class RoutineLaunches {
 public:
  RoutineLaunches(const LinalgProblem& problem, std::function<Tensor(Linalg::Slot)> view, Launches& to)
      : p_(problem), view_(std::move(view)), to_(to) {}

  void enqueue() {
    const bool has_status = p_.routine <= Routine::solve_triangular;
    if (has_status) status_ = to_.scratch(DType::i32, {p_.batch});
    to_.clear(status_);
    if (p_.diagonal() == 0 && !p_.is_factorization()) {
      blas_.copy(given(Linalg::b, p_.m, p_.k), out_);
    } else if (p_.routine == Routine::qr) {
      qr();
    } else if (p_.diagonal() > 0) {
      p_.is_factorization() ? factor() : solve();
    }
    if (!has_status) return;
    const KernelRef report = to_.kernel("linalg/status.cuh", "report_statuses");
    if (const Tensor info = view_(Linalg::info); info.size() > 0)
      to_.launch(report, Grid{ceil_div(p_.batch, 128), 128}, {status_, info});
  }

 private:
  /// A dry run has a tensor of the right extents in place of the caller's.
  [[nodiscard]] Matrices given(Linalg::Slot slot, std::int64_t rows, std::int64_t cols, Storage storage = {}) const {
    const Tensor tensor = to_.is_dry() ? Tensor(placeholder(), p_.dtype, {p_.batch, rows, cols}) : view_(slot);
    return {tensor, storage == Storage::column_major};
  }
  [[nodiscard]] Tensor vector() const {
    const Tensor rows = given(Linalg::vector, 1, p_.diagonal()).tensor;
    return {rows.data(), rows.dtype(), {p_.batch, p_.diagonal()}, {rows.stride(0), rows.stride(2)}};
  }
  Matrices workspace_for_out() {
    return p_.result == Storage::unaligned ? blas_.scratch(out_.rows(), out_.cols()) : out_;
  }

  void factor() {
    const Matrices a = given(Linalg::a, p_.m, p_.n);
    const Matrices work = workspace_for_out();
    if (p_.routine == Routine::cholesky) {
      blas_.copy(a, work, MatrixPart::lower_only);
      factor_cholesky(blas_, work, status_);
      return blas_.copy(work, out_, MatrixPart::lower);
    }
    blas_.copy(a, work, MatrixPart::all, status_);
    p_.routine == Routine::lu_factor ? factor_lu(blas_, work, vector(), status_) : factor_qr(blas_, work, vector());
    blas_.copy(work, out_);
  }

  void qr() {
    const Matrices factors = blas_.scratch(p_.m, p_.n);
    const Tensor tau = to_.scratch(p_.dtype, {p_.batch, p_.diagonal()});
    const Matrices r = given(Linalg::r, p_.r_rows(), p_.n);
    blas_.copy(given(Linalg::a, p_.m, p_.n), factors, MatrixPart::all, status_);
    factor_qr(blas_, factors, tau);
    blas_.copy(factors.rows(0, r.rows()).transposed(), r.transposed(), MatrixPart::lower);
    if (p_.k == 0) return;
    const Matrices q = workspace_for_out();
    blas_.copy({}, q, MatrixPart::unit_lower);
    apply_reflectors(blas_, factors, tau, q, Reflection::q_of_identity);
    blas_.copy(q, out_);
  }

  void solve() {
    Matrices a = given(Linalg::a, p_.m, p_.n, p_.factor);
    if (p_.routine == Routine::solve_triangular && !p_.unit)
      to_.launch(blas_.kernel("status.cuh", "find_zero_on_diagonal"), Grid{p_.batch, 256}, {a.tensor, status_});
    if (p_.k == 0) return;
    if (p_.factor == Storage::unaligned) {
      const Matrices aligned = blas_.scratch(p_.m, p_.n);
      blas_.copy(a, aligned);
      a = aligned;
    }
    const Matrices x = workspace_for_out();
    blas_.copy(given(Linalg::b, p_.m, p_.k), x);
    if (p_.routine == Routine::solve_triangular) {
      blas_.solve({a, p_.upper, p_.unit}, x);
    } else if (p_.routine == Routine::cholesky_solve) {
      blas_.solve({a}, x);
      blas_.solve(Triangle{a}.transposed(), x);
    } else if (p_.routine == Routine::ormqr) {
      apply_reflectors(blas_, a, vector(), x, p_.transposed ? Reflection::transposed_q : Reflection::q);
    } else {
      const Triangle l{.matrices = a, .unit = true};
      const Triangle u{.matrices = a, .upper = true};
      if (!p_.transposed) interchange_rows(blas_, x, vector(), false);
      blas_.solve(p_.transposed ? u.transposed() : l, x);
      blas_.solve(p_.transposed ? l.transposed() : u, x);
      if (p_.transposed) interchange_rows(blas_, x, vector(), true);
    }
    blas_.copy(x, out_);
  }

  const LinalgProblem& p_;
  std::function<Tensor(Linalg::Slot)> view_;
  Launches& to_;
  Blas blas_{p_.dtype, p_.batch, p_.scratch_limit, to_};
  Matrices out_ = given(Linalg::out, p_.m, p_.out_cols(), p_.result);
  Tensor status_ = absent(1);
};

}  // namespace

void Linalg::enqueue(OnlyPlan /*plan*/, Launches& to) const {
  const MergedDims batch = to.is_dry() ? MergedDims() : dims();
  to.for_each(batch.slices(), [&](std::int64_t slice) {
    RoutineLaunches(
        problem, [&](Slot slot) { return view(batch, slot, slice); }, to)
        .enqueue();
  });
}

}  // namespace tilemint::ops
