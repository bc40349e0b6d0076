#pragma once

#include "ops/rows/rows.hpp"

namespace tilemint::ops {

class Rows::Reference : public SampleCall {
 public:
  Reference(const RowProblem& problem, StreamRef stream) : SampleCall(stream), p_(problem) {}

  void with_arguments(const auto& f) const {
    const auto residual = p_.adds ? std::optional(residual_.tensor()) : std::nullopt;
    if (p_.kind == RowKind::softmax) f(SoftmaxArguments{x_.tensor(), out_.tensor()});
    const auto scales = p_.quantizes() ? std::optional(scales_.tensor()) : std::nullopt;
    if (p_.kind == RowKind::rms_norm)
      f(RmsNormArguments{
          x_.tensor(), out_.tensor(), {weight_.row(), eps, residual, {}, p_.scales, scales, p_.zero_centered}});
    if (p_.kind == RowKind::layer_norm)
      f(LayerNormArguments{x_.tensor(), out_.tensor(), {weight_.row(), bias_.row(), eps}});
  }
  [[nodiscard]] double error(bool thorough) const;

 private:
  static constexpr double eps = 1e-5;

  [[nodiscard]] double error_in(std::int64_t row) const;

  RowProblem p_;
  const SampleRows& x_ = input(p_.dtype, p_.rows, p_.cols, p_.aligned);
  const SampleRows& residual_ = input(p_.dtype, p_.adds ? p_.rows : 0, p_.cols, p_.aligned);
  const SampleRows& weight_ = input(p_.weight, 1, p_.cols);
  const SampleRows& bias_ = input(p_.weight, 1, p_.cols);
  const SampleRows& out_ = output(p_.out, p_.rows, p_.cols, p_.aligned);
  const SampleRows& scales_ = output(DType::f32, p_.quantizes() ? p_.rows : 0, p_.scales_in_row());
};

}  // namespace tilemint::ops
