// Runs reduce and scan on random inputs. Segments by offsets have nearly equal lengths.
#include <cmath>

#include "base/tensor/dtype.hpp"
#include "ops/fold/problem.hpp"
#include "ops/sample_rows.hpp"

namespace tilemint::ops {
namespace {

/// The reference, an element at a time.
class Running {
 public:
  explicit Running(const FoldProblem& problem) : p_(problem), kind_(problem.kind()) {}

  void add(double x) {
    const bool wants_least = kind_ == Reduction::min || kind_ == Reduction::argmin;
    if (kind_ == Reduction::sum) {
      value_ += x;
      size_ += std::abs(x);
    } else if (count_ == 0 || (wants_least ? x < value_ : x > value_)) {
      value_ = x;
      position_ = count_;
    }
    ++count_;
  }

  /// What stands for no elements depends on the type, and is left to the tests.
  [[nodiscard]] double error_of(double got) const {
    if (count_ == 0 && kind_ != Reduction::sum) return 0;
    const auto exact = static_cast<double>(p_.gives_positions() ? position_ : value_);
    if (!is_float(p_.out)) {
      // A float saturates, where an integer wraps around.
      const bool saturates = is_float(p_.dtype) && !is_signed_integer(p_.out) && exact < 0;
      return got == (saturates ? 0 : rounded(p_.out, exact)) ? 0 : HUGE_VAL;
    }
    return strict_error_of(got, exact, 32 * rounding_of(std::min(p_.out, DType::f32)) * size_, p_.out);
  }

 private:
  const FoldProblem& p_;
  Reduction kind_;
  long double value_ = 0;
  double size_ = 0;
  std::int64_t count_ = 0;
  std::int64_t position_ = 0;
};

}  // namespace

Trial try_fold(const FoldProblem& p, bool scans, StreamRef stream) {
  if (p.kind() == Reduction::own || !p.op.code->expressions[2].empty()) refuse_without_reference();
  const std::int64_t groups = p.has_offsets() ? p.segments : p.rows;
  const auto bound = [&](std::int64_t j) {
    return static_cast<std::int64_t>(static_cast<long double>(p.cols) * j / std::max<std::int64_t>(groups, 1));
  };
  const SampleRows x(stream, p.dtype, p.crosswise ? p.cols : p.rows, p.crosswise ? p.rows : p.cols,
                     p.aligned || p.crosswise, 1);
  SampleRows out(stream, p.out, scans ? p.rows : 1, scans ? p.cols : groups, true);
  SampleRows offsets(stream, p.offsets, 1, p.segments + 1, true);
  offsets.assign([&](std::int64_t j) { return static_cast<double>(bound(j)); }, p.segments + 1);

  const Tensor input = p.has_offsets() ? x.row() : p.crosswise ? x.tensor().transposed() : x.tensor();
  const Tensor results = scans && !p.has_offsets() ? out.tensor() : out.row();
  const Operator op(p.op.code->expressions[0]);
  const auto bounds = p.has_offsets() ? std::optional(offsets.row()) : std::nullopt;
  const auto call = [&] {
    if (scans) return scan(stream, input, results, {.op = op, .exclusive = p.exclusive, .offsets = bounds});
    reduce(stream, input, results, {.op = op, .offsets = bounds});
  };
  const auto error_in = [&](std::int64_t group) {
    const std::int64_t row = p.has_offsets() ? 0 : group;
    const std::int64_t end = p.has_offsets() ? bound(group + 1) : p.cols;
    Running running(p);
    double worst = 0;
    for (std::int64_t col = p.has_offsets() ? bound(group) : 0; col < end; ++col) {
      if (scans && p.exclusive) worst = worse(worst, running.error_of(out(row, col)));
      running.add(p.crosswise ? x(col, row) : x(row, col));  // NOLINT(readability-suspicious-call-argument)
      if (scans && !p.exclusive) worst = worse(worst, running.error_of(out(row, col)));
    }
    return scans ? worst : running.error_of(out(0, group));
  };
  Trial trial = try_calls(stream, call, [&] {
    out.download();
    return worst_of_rows(groups, p.has_offsets() ? bound(1) : p.cols, error_in);
  });
  trial.bytes = bytes_of(input) + bytes_of(results) + bytes_of(offsets.row());
  return trial;
}

}  // namespace tilemint::ops
