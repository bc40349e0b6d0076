// A call of a factorization or a solve; see dispatch/operation.hpp.
#pragma once

#include "dispatch/operation.hpp"
#include "ops/linalg/arguments.hpp"

namespace tilemint::ops {

enum class Routine : std::uint8_t { cholesky, lu_factor, geqrf, qr, solve_triangular, cholesky_solve, lu_solve, ormqr };

/// An unaligned matrix is worked on in scratch.
enum class Storage : std::uint8_t { row_major, column_major, unaligned };

/// Transposed views turn an upper Cholesky factor into a lower one, and a solve from the right into one from the left.
struct LinalgProblem {
  std::int64_t batch = 1;
  std::int64_t m = 0;  ///< These two are the matrix's. With ormqr, n counts the reflectors.
  std::int64_t n = 0;
  std::int64_t k = 0;              ///< The right-hand sides, or the columns of qr's q.
  std::int64_t scratch_limit = 0;  ///< Of emulated products; otherwise 0.
  Routine routine{};
  DType dtype{};
  QrMode mode{};
  Storage factor{};  ///< That a solve reads.
  Storage result{};  ///< That is worked on.
  bool upper = false;
  bool unit = false;
  bool transposed = false;

  [[nodiscard]] std::string_view name() const;
  void fields(Fields& line);
  void check() const;
  /// A batch of matrices without elements still gets its statuses.
  [[nodiscard]] bool is_empty() const { return batch == 0; }

  [[nodiscard]] bool is_factorization() const { return routine <= Routine::qr; }
  [[nodiscard]] bool is_solve() const { return !is_factorization() && routine != Routine::ormqr; }
  [[nodiscard]] bool is_square() const { return routine == Routine::cholesky || is_solve(); }
  [[nodiscard]] std::int64_t diagonal() const { return std::min(m, n); }
  /// These two are of qr.
  [[nodiscard]] std::int64_t r_rows() const { return mode == QrMode::complete ? m : diagonal(); }
  [[nodiscard]] std::int64_t q_cols() const { return mode == QrMode::r ? 0 : r_rows(); }
  [[nodiscard]] std::int64_t out_cols() const { return routine < Routine::qr ? n : k; }
  /// Without any, every layout serves as it is.
  [[nodiscard]] bool has_products() const;
  [[nodiscard]] Storage storage_of(const Tensor& matrices) const;
  [[nodiscard]] double flop() const;
};

struct Linalg {
  class Reference;

  /// A call's tensors. Each is seen as a batch of matrices, so the vectors are rows.
  enum Slot : std::size_t {
    out,
    a,
    b,
    vector,  ///< The pivots, or tau.
    r,
    info,
    slots
  };

  LinalgProblem problem;
  std::array<std::optional<Tensor>, slots> tensors{};

  static Linalg describe(const CholeskyArguments& given);
  static Linalg describe(const LuFactorArguments& given);
  static Linalg describe(const GeqrfArguments& given);
  static Linalg describe(const QrArguments& given);
  static Linalg describe(const SolveTriangularArguments& given);
  static Linalg describe(const CholeskySolveArguments& given);
  static Linalg describe(const LuSolveArguments& given);
  static Linalg describe(const OrmqrArguments& given);
  void enqueue(OnlyPlan plan, Launches& to) const;

  /// A tensor that has all the batch dimensions.
  [[nodiscard]] const Tensor& batch_model() const { return *tensors[tensors[b] ? out : a]; }
  /// The batch dimensions, of which a view keeps one. It points into this.
  [[nodiscard]] MergedDims dims() const;
  [[nodiscard]] Tensor view(const MergedDims& dims, Slot slot, std::int64_t slice) const;
};

/// Makes a call, which takes a tensor for its statuses. With `check` it then waits for them, and fails with the meaning
/// of the first that is not 0. `matrices` has the batch dimensions.
void run_and_check(StreamRef stream, std::string_view name, const Tensor& matrices, const std::optional<Tensor>& info,
                   bool check, const std::function<void(const std::optional<Tensor>&)>& call);

}  // namespace tilemint::ops
