// Runs attention on random inputs, and checks samples of the results in double precision.
#pragma once

#include <deque>

#include "ops/attention/attention.hpp"

namespace tilemint::ops {

/// Sequences are as long as there is room for, ragged ones are of nearly one length, and pages are shuffled. Masks and
/// dropout hide nothing.
class Attention::Reference : public SampleCall {
 public:
  Reference(const AttentionProblem& problem, StreamRef stream);

  void with_arguments(const auto& f) const {
    f(AttentionArguments{tensors_[Role::q], tensors_[Role::k], tensors_[Role::v], tensors_[Role::o], options_});
  }
  /// Of the corners and some random rows.
  [[nodiscard]] double error(bool thorough) const;
  void count_work(Trial& trial) const;

 private:
  friend struct AttentionBackward;

  void add_options();
  Tensor filled(DType dtype, Dims extents, double value);
  void add(std::int64_t entries, std::int64_t heads, std::int64_t tokens, bool ragged);
  Tensor upload(const std::vector<std::int32_t>& numbers, Dims extents);
  [[nodiscard]] std::int64_t first_token(bool of_keys, std::int64_t sequence) const;
  [[nodiscard]] std::int64_t length(bool of_keys, std::int64_t sequence) const;
  [[nodiscard]] std::pair<std::int64_t, std::int64_t> keys_seen(std::int64_t sequence, std::int64_t query) const;
  [[nodiscard]] std::int64_t position_of(std::int64_t sequence, std::int64_t query) const;
  [[nodiscard]] std::vector<double> row(Role operand, std::int64_t sequence, std::int64_t head,
                                        std::int64_t token) const;
  /// The score, and its slope in the scaled product.
  [[nodiscard]] std::pair<double, double> score_at(std::int64_t sequence, std::int64_t head, std::int64_t query,
                                                   std::int64_t key) const;
  [[nodiscard]] double bias_at(std::int64_t sequence, std::int64_t query, std::int64_t key) const;
  [[nodiscard]] double error_at(std::int64_t sequence, std::int64_t head, std::int64_t query) const;

  AttentionProblem problem_;
  static constexpr double sink = 1.5;
  static constexpr double slope = 0x1p-7;

  std::deque<Sample> samples_;
  std::vector<Tensor> tensors_;
  std::deque<Buffer<std::int32_t>> numbers_;
  std::vector<std::int32_t> table_;
  AttentionOptions options_;
};

}  // namespace tilemint::ops
