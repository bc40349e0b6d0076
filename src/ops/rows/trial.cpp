// Runs and tunes the row operations on random inputs.
#include <cmath>

#include "base/tensor/dtype.hpp"
#include "ops/planned_problem.hpp"
#include "ops/rows/call.hpp"
#include "ops/sample_rows.hpp"

namespace tilemint::ops {
namespace {

class Rehearsal {
 public:
  Rehearsal(const RowProblem& problem, StreamRef stream)
      : p_(problem),
        stream_(stream),
        out_(stream, p_.out, p_.rows, p_.cols, p_.aligned),
        x_(stream, p_.dtype, p_.rows, p_.cols, p_.aligned, 1),
        residual_(stream, p_.dtype, p_.adds ? p_.rows : 0, p_.cols, p_.aligned, 2),
        weight_(stream, p_.weight, 1, p_.cols, true, 3),
        bias_(stream, p_.weight, 1, p_.cols, true, 4),
        rows_{weight_.row(), bias_.row()} {}

  [[nodiscard]] std::array<Tensor, 3> tensors() const { return {out_.tensor(), x_.tensor(), residual_.tensor()}; }

  [[nodiscard]] RowCall call(std::span<const Tensor> tensors) const {
    return RowCall({p_.kind, &tensors[1], tensors.data(), p_.kind == RowKind::softmax ? nullptr : rows_.data(),
                    p_.kind == RowKind::layer_norm ? &rows_[1] : nullptr, p_.adds ? &tensors[2] : nullptr, nullptr,
                    eps});
  }

  [[nodiscard]] RowProblem called() const { return call(tensors()).problem(); }

  [[nodiscard]] std::vector<runtime::Testbed::Slot> slots() const {
    return {{out_.tensor(), true}, {x_.tensor(), false}, {residual_.tensor(), false}};
  }

  void launch(const RowPlan& plan, const Kernel& main, std::span<const Tensor> tensors, Scratch /*scratch*/) const {
    call(tensors).launch(stream_, plan, runtime::load(main, stream_.device()));
  }

  bool is_right(const RowPlan& plan, const Kernel& main, Scratch scratch) {
    out_.poison();
    launch(plan, main, tensors(), scratch);
    return check() <= 1;
  }

  double check() {
    out_.download();
    if (out_.count_written() != p_.rows * p_.cols) return HUGE_VAL;
    return worst_of_rows(p_.rows, p_.cols, [&](std::int64_t row) { return error_in(row); });
  }

 private:
  static constexpr double eps = 1e-5;

  [[nodiscard]] double error_in(std::int64_t row) const {
    std::vector<double> values = x_.values(row);
    const auto cols = static_cast<long double>(p_.cols);
    long double total = 0;
    for (std::int64_t col = 0; col < p_.cols; ++col) {
      double& value = values[col];
      if (p_.adds) value = rounded(p_.dtype, value + residual_(row, col));
      if (p_.kind == RowKind::softmax) value = std::exp(value);
      total += value;
    }
    const auto mean = static_cast<double>(p_.kind == RowKind::layer_norm ? total / cols : 0);
    long double squares = 0;
    for (const double value : values) squares += (value - mean) * (value - mean);
    const auto divisor = static_cast<double>(p_.kind == RowKind::softmax ? total : std::sqrt(squares / cols + eps));

    const double unit = 64 * rounding_of(p_.dtype == DType::f64 ? DType::f64 : DType::f32);
    double worst = 0;
    for (std::int64_t col = 0; col < p_.cols; ++col) {
      const double weight = p_.kind == RowKind::softmax ? 1 : weight_(0, col);
      const double bias = p_.kind == RowKind::layer_norm ? bias_(0, col) : 0;
      const double scaled = (values[col] - mean) / divisor * weight;
      const double shifted = p_.kind == RowKind::layer_norm ? std::abs(bias) + std::abs(weight) / divisor : 0;
      worst = worse(worst, strict_error_of(out_(row, col), scaled + bias, unit * (std::abs(scaled) + shifted), p_.out));
    }
    return worst;
  }

  RowProblem p_;
  StreamRef stream_;
  SampleRows out_, x_, residual_, weight_, bias_;
  std::array<Tensor, 2> rows_;
};

}  // namespace

Trial RowOp::run(const RowProblem& problem, StreamRef stream) {
  Rehearsal rehearsal(problem, stream);
  const auto tensors = rehearsal.tensors();
  Trial trial = try_calls(
      stream, [&] { rehearsal.call(tensors).queue(stream); }, [&] { return rehearsal.check(); });
  for (const Tensor& tensor : tensors) trial.bytes += bytes_of(tensor);
  return trial;
}

Tuning RowOp::tune(StreamRef stream, const RowProblem& problem, const TuneOptions& options) {
  const double rounding =
      std::max(rounding_of(problem.out), 64 * rounding_of(problem.dtype == DType::f64 ? DType::f64 : DType::f32));
  return tune_plans<RowOp, Rehearsal>(stream, problem, options, 4 * rounding);
}

}  // namespace tilemint::ops
