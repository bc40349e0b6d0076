#pragma once

#include "ops/rows_backward/backward.hpp"

namespace tilemint::ops {

/// The formula of a softmax's gradient holds for any `out`, so that is random too.
class RowsBackward::Reference : public SampleCall {
 public:
  Reference(const RowBackwardProblem& problem, StreamRef stream) : SampleCall(stream), p_(problem) {}

  void with_arguments(const auto& f) const {
    const auto grad_sum = p_.adds ? std::optional(grad_sum_.tensor()) : std::nullopt;
    const Tensor& g = grad_out_.tensor();
    if (p_.kind == RowKind::softmax) f(SoftmaxBackwardArguments{g, x_.tensor(), grad_x_.tensor()});
    if (p_.kind == RowKind::rms_norm)
      f(RmsNormBackwardArguments{
          g, x_.tensor(), grad_x_.tensor(), {weight_.row(), eps, false, grad_sum, grad_weight_.row()}});
    if (p_.kind == RowKind::layer_norm)
      f(LayerNormBackwardArguments{
          g, x_.tensor(), grad_x_.tensor(), {weight_.row(), weight_.row(), eps, grad_weight_.row(), grad_bias_.row()}});
  }
  [[nodiscard]] double error(bool thorough) const;

 private:
  static constexpr double eps = 1e-5;

  /// A row's mean and inverse deviation.
  [[nodiscard]] std::pair<double, double> moments_of(std::int64_t row) const;
  [[nodiscard]] double error_in(std::int64_t row) const;
  [[nodiscard]] double error_of_weights() const;

  RowBackwardProblem p_;
  const SampleRows& x_ = input(p_.dtype, p_.rows, p_.cols, p_.aligned);
  const SampleRows& grad_out_ = input(p_.grad_out, p_.rows, p_.cols, p_.aligned);
  const SampleRows& grad_sum_ = input(p_.dtype, p_.adds ? p_.rows : 0, p_.cols, p_.aligned);
  const SampleRows& weight_ = input(p_.weight, 1, p_.cols);
  const SampleRows& grad_x_ = output(p_.grad_x, p_.rows, p_.cols, p_.aligned);
  const SampleRows& grad_weight_ = output(p_.weight, p_.kind == RowKind::softmax ? 0 : 1, p_.cols);
  const SampleRows& grad_bias_ = output(p_.weight, p_.kind == RowKind::layer_norm ? 1 : 0, p_.cols);
};

}  // namespace tilemint::ops
