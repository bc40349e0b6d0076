#pragma once

#include "ops/linalg/linalg.hpp"

namespace tilemint::ops {

/// It checks residuals on a few vectors, which takes the host n^2 steps and not n^3.
class Linalg::Reference : public SampleCall {
 public:
  Reference(const LinalgProblem& problem, StreamRef stream);

  void with_arguments(const auto& f) const {
    const bool emulate = p_.scratch_limit > 0;
    const auto limit = static_cast<std::size_t>(p_.scratch_limit);
    const std::optional<Tensor> none;
    const Tensor vector = vector_.tensor();
    switch (p_.routine) {
      case Routine::cholesky: return f(CholeskyArguments{a_.view, out_.view, none, {false, false, emulate, limit}});
      case Routine::lu_factor: return f(LuFactorArguments{a_.view, out_.view, vector, none, {false, emulate, limit}});
      case Routine::geqrf: return f(GeqrfArguments{a_.view, out_.view, vector, none, {false, emulate, limit}});
      case Routine::qr: return f(QrArguments{a_.view, out_.view, r_.view, none, {p_.mode, false, emulate, limit}});
      case Routine::solve_triangular:
        return f(SolveTriangularArguments{
            a_.view, b_.view, out_.view, none, {p_.upper, true, p_.unit, false, emulate, limit}});
      case Routine::cholesky_solve:
        return f(CholeskySolveArguments{b_.view, a_.view, out_.view, {false, emulate, limit}});
      case Routine::lu_solve:
        return f(LuSolveArguments{a_.view, vector, b_.view, out_.view, {true, p_.transposed, emulate, limit}});
      case Routine::ormqr:
        return f(OrmqrArguments{a_.view, vector, b_.view, out_.view, {true, p_.transposed, emulate, limit}});
    }
  }

  [[nodiscard]] double error(bool thorough) const;
  void count_work(Trial& trial) const { trial.flop = p_.flop(); }

 private:
  struct Batch {
    SampleRows& sample;
    Tensor view;

    [[nodiscard]] std::int64_t offset(std::int64_t matrix, std::int64_t row, std::int64_t col) const {
      return matrix * view.stride(0) + row * view.stride(1) + col * view.stride(2);
    }
    double operator()(std::int64_t matrix, std::int64_t row, std::int64_t col) const {
      return sample.at(view.data(), offset(matrix, row, col));
    }
  };

  Batch batch_of(std::int64_t rows, std::int64_t cols, Storage storage, bool is_output);
  void condition_inputs();
  [[nodiscard]] double error_in(std::int64_t matrix) const;

  LinalgProblem p_;
  Batch a_ = batch_of(p_.m, p_.n, p_.factor, false);
  Batch b_ = batch_of(p_.m, p_.is_factorization() ? 0 : p_.k, {}, false);
  Batch out_ = batch_of(p_.m, p_.out_cols(), p_.result, true);
  Batch r_ = batch_of(p_.routine != Routine::qr ? 0 : p_.r_rows(), p_.n, {}, true);
  DType vector_type_ = p_.routine == Routine::lu_factor || p_.routine == Routine::lu_solve ? DType::i32 : p_.dtype;
  SampleRows& vector_ = p_.is_factorization() ? output(vector_type_, p_.batch, p_.diagonal())
                                              : input(vector_type_, p_.batch, p_.diagonal());
};

}  // namespace tilemint::ops
