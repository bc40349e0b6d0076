// Runs attention_backward on random inputs, and checks samples of the gradients in double precision.
#pragma once

#include "ops/attention/backward.hpp"
#include "ops/attention/reference.hpp"

namespace tilemint::ops {

/// The inputs and options are those of the forward pass's reference, which also gives out and lse.
class AttentionBackward::Reference : public SampleCall {
 public:
  Reference(const BackwardProblem& problem, StreamRef stream);

  void with_arguments(const auto& f) const {
    const std::vector<Tensor>& t = forward_.tensors_;
    f(AttentionBackwardArguments{own_[Role::o], t[Role::q], t[Role::k], t[Role::v], t[Role::o], lse_, own_[Role::q],
                                 own_[Role::k], own_[Role::v], options_});
  }
  [[nodiscard]] double error(bool thorough) const;
  void count_work(Trial& trial) const;

 private:
  /// What one score gives, and the deviation that roundings may add to the second.
  struct Pair {
    double weight;
    double gradient;
    double deviation;
  };

  [[nodiscard]] std::vector<double> own_row(Role role, std::int64_t sequence, std::int64_t head,
                                            std::int64_t token) const;
  [[nodiscard]] Pair pair_at(std::int64_t sequence, std::int64_t head, std::int64_t query, std::int64_t key) const;
  [[nodiscard]] double error_at(Role role, std::int64_t sequence, std::int64_t head, std::int64_t token) const;

  AttentionProblem p_;
  Attention::Reference forward_{p_, stream};
  Sample lse_sample_{stream, DType::f32, p_.rows()};
  Tensor lse_ = p_.ragged_queries ? Tensor(lse_sample_.data(), DType::f32, {p_.queries, p_.heads})
                                  : Tensor(lse_sample_.data(), DType::f32, {p_.batch, p_.heads, p_.queries});
  std::deque<Sample> samples_;
  std::vector<Tensor> own_;  ///< The gradients of q, k, v and out.
  AttentionBackwardOptions options_;
};

}  // namespace tilemint::ops
