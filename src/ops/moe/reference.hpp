#pragma once

#include "ops/moe/moe.hpp"
#include "ops/weights/reference.hpp"

namespace tilemint::ops {

/// A random layer, and a reference for some of its results in f64. The local experts are the last.
class Moe::Reference : public SampleCall {
 public:
  Reference(const MoeProblem& problem, StreamRef stream);

  void with_arguments(const auto& f) const {
    f(MoeArguments{x_.tensor(), logits_.tensor(), up_.tensor(), down_.tensor(), out_.tensor(), options_});
  }
  [[nodiscard]] double error(bool thorough) const;
  void count_work(Trial& trial) const;

 private:
  /// The weights of one product, [experts, rows, cols], with their scales and bias.
  class Experts {
   public:
    Experts(Reference& owner, const ExpertWeights& kind, bool has_bias, std::int64_t rows, std::int64_t cols,
            std::uint64_t seed);

    [[nodiscard]] const Tensor& tensor() const { return *tensor_; }
    /// With the bias.
    [[nodiscard]] double product(std::int64_t expert, std::int64_t row, std::span<const double> input) const;

    std::optional<Tensor> scales;
    std::optional<Tensor> bias;

   private:
    std::optional<PackedSample> packed_;
    std::optional<Sample> plain_;
    std::optional<Tensor> tensor_;
    const SampleRows* scales_ = nullptr;
    const SampleRows* bias_ = nullptr;
  };

  struct Choice {
    std::int64_t expert;
    double weight;
  };

  [[nodiscard]] std::vector<Choice> choices_of(std::int64_t token) const;
  /// As the products take them.
  [[nodiscard]] std::vector<double> narrowed(std::vector<double> values) const;
  [[nodiscard]] std::vector<double> middle_of(std::int64_t expert, std::span<const double> input) const;
  [[nodiscard]] double error_of_token(std::int64_t token) const;

  MoeProblem p_;
  const SampleRows& x_ = input(p_.dtype, p_.tokens, p_.hidden, p_.x_aligned);
  SampleRows& logits_ = input(p_.logits, p_.tokens, p_.has_ids ? p_.top_k : p_.experts);
  const SampleRows& out_ = output(p_.out, p_.tokens, p_.hidden);
  Experts up_{*this, p_.up, p_.up.has_bias, p_.up_rows(), p_.hidden, 1};
  Experts down_{*this, p_.down, p_.down.has_bias, p_.hidden, p_.intermediate, 2};
  std::optional<Experts> gate_;
  SampleRows* router_bias_ = nullptr;
  SampleRows* ids_ = nullptr;
  MoeOptions options_;
};

}  // namespace tilemint::ops
