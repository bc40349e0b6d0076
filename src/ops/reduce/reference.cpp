#include <cmath>

#include "ops/reduce/operator.hpp"

namespace tilemint::ops {
namespace {

/// The reference, an element at a time.
class Running {
 public:
  explicit Running(const OperatorProblem& problem) : p_(problem), kind_(problem.kind()) {}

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
  const OperatorProblem& p_;
  Reduction kind_;
  long double value_ = 0;
  double size_ = 0;
  std::int64_t count_ = 0;
  std::int64_t position_ = 0;
};

}  // namespace

OperatorReference::OperatorReference(const OperatorProblem& problem, StreamRef stream)
    : SampleCall(stream), p(problem) {
  offsets_.assign([&](std::int64_t j) { return static_cast<double>(bound(j)); }, p.segments + 1);
}

Tensor OperatorReference::x() const {
  return p.has_offsets() ? x_.row() : p.crosswise ? x_.tensor().transposed() : x_.tensor();
}

double OperatorReference::error(bool /*thorough*/) const {
  return worst_of_rows(count_, p.has_offsets() ? bound(1) : p.cols, [&](std::int64_t segment) {
    const std::int64_t row = p.has_offsets() ? 0 : segment;
    const std::int64_t end = p.has_offsets() ? bound(segment + 1) : p.cols;
    Running running(p);
    double worst = 0;
    for (std::int64_t col = p.has_offsets() ? bound(segment) : 0; col < end; ++col) {
      if (p.is_scan && p.exclusive) worst = worse(worst, running.error_of(out_(row, col)));
      running.add(p.crosswise ? x_(col, row) : x_(row, col));  // NOLINT(readability-suspicious-call-argument)
      if (p.is_scan && !p.exclusive) worst = worse(worst, running.error_of(out_(row, col)));
    }
    return p.is_scan ? worst : running.error_of(out_(0, segment));
  });
}

}  // namespace tilemint::ops
