#pragma once

#include <cmath>

#include "ops/sample/sample.hpp"

namespace tilemint::ops {

/// Draws with top-p. A token is right if it is in the nucleus, and has the right log-probability.
class Sampling::Reference : public SampleCall {
 public:
  Reference(const SamplingProblem& problem, StreamRef stream) : SampleCall(stream), p_(problem) {}

  void with_arguments(const auto& f) const {
    f(SampleArguments{
        logits_.tensor(), tokens_.row(), {.logprobs = logprobs_.row(), .top_p_value = top_p, .seed_value = 1}});
  }

  [[nodiscard]] double error(bool /*thorough*/) const {
    return worst_of_rows(p_.rows, p_.vocab, [&](std::int64_t row) {
      const double token = tokens_(0, row);
      if (!(token >= 0 && token < static_cast<double>(p_.vocab))) return HUGE_VAL;
      const double drawn = logits_(row, static_cast<std::int64_t>(token));
      double total = 0;
      double greater = 0;
      for (const double logit : logits_.values(row)) {
        total += std::exp(logit);
        greater += logit > drawn ? std::exp(logit) : 0;
      }
      if (greater > (top_p + slack) * total) return HUGE_VAL;
      return error_of(logprobs_(0, row), drawn - std::log(total), slack, DType::f32);
    });
  }

 private:
  static constexpr double top_p = 0.9;
  static constexpr double slack = 1e-5;

  SamplingProblem p_;
  const SampleRows& logits_ = input(p_.dtype, p_.rows, p_.vocab, p_.vocab* size_of(p_.dtype) % 16 == 0);
  const SampleRows& tokens_ = output(p_.out, 1, p_.rows);
  const SampleRows& logprobs_ = output(DType::f32, 1, p_.rows);
};

}  // namespace tilemint::ops
