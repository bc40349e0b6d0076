#pragma once

#include "ops/gemm/gemm.hpp"
#include "ops/weights/reference.hpp"

namespace tilemint::ops {

double activate(Activation activation, double x);

/// Random tensors that make one problem, and a reference for its result in more than double precision.
class Gemm::Reference : public SampleCall {
 public:
  Reference(const GemmProblem& problem, StreamRef stream);

  [[nodiscard]] const Tensor& tensor(std::size_t slot) const { return *tensors_[slot]; }
  [[nodiscard]] const GemmOptions& options() const { return options_; }

  /// The sizes of groups are random.
  void with_arguments(const auto& f) const {
    const auto& [a, b, out] = std::tie(tensor(slot::a), tensor(slot::b), tensor(slot::out));
    problem_.is_grouped() ? f(GroupedGemmArguments{a, b, tensor(slot::offsets), out, options_})
                          : f(GemmArguments{a, b, out, options_});
  }
  [[nodiscard]] double error(bool thorough) const;
  /// Of the corners and `count` random elements. It is infinite if any element at all was left unwritten.
  [[nodiscard]] double sampled_error(int count) const;
  void count_work(Trial& trial) const;

 private:
  void add(std::size_t slot, DType dtype, std::int64_t matrices, std::int64_t rows, std::int64_t cols,
           OperandLayout layout);
  void add_weights(std::size_t slot, OperandLayout layout);
  void add_scales();
  void add_offsets();
  void add_norm();
  [[nodiscard]] double scale_at(std::size_t right, std::int64_t batch, std::int64_t row, std::int64_t col,
                                std::int64_t k) const;
  [[nodiscard]] double at(std::size_t slot, std::int64_t batch, std::int64_t row, std::int64_t col) const;
  /// After its norm, if there is one.
  [[nodiscard]] std::vector<double> row_of_a(std::int64_t batch, std::int64_t row) const;
  [[nodiscard]] double error_at(std::int64_t batch, std::int64_t row, std::int64_t col) const;

  GemmProblem problem_;
  std::array<std::optional<Sample>, slot::count> samples_;
  std::array<std::optional<Tensor>, slot::count> tensors_;
  std::array<std::optional<PackedSample>, 2> packed_;  ///< b and the gate
  std::optional<Sample> norm_weight_;
  std::vector<std::int64_t> offsets_;
  GemmOptions options_;
};

}  // namespace tilemint::ops
