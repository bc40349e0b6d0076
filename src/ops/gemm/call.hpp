// Checks the arguments of one gemm(), and brings them into the form that the kernels take.
#pragma once

#include "base/fail.hpp"
#include "ops/gemm/problem.hpp"
#include "tilemint/gemm.hpp"

namespace tilemint::ops {

/// Positions among a call's tensors. The guide is what its Schedule reads. The epilogue's terms follow, in their order.
namespace slot {
inline constexpr std::size_t a = 0, b = 1, out = 2, gate = 3, guide = 4, first_term = 5,
                             count = first_term + term::count;
inline constexpr std::size_t scale_a = first_term + term::scale_a, scale_b = scale_a + 1, scale_gate = scale_a + 2;
}  // namespace slot

class GemmCall {
 public:
  /// Looks at shapes, types and alignment, but not at memory. The arguments must outlive it.
  GemmCall(const Tensor& a, const Tensor& b, const Tensor& out, const GemmOptions& options,
           const Tensor* offsets = nullptr);

  /// The same call without emulation or scratch of its own, for as many matrices as `count` says on the device.
  [[nodiscard]] GemmCall counted_by(const Tensor& count) const;

  [[nodiscard]] const GemmProblem& problem() const { return problem_; }

  /// Refuses memory that the stream cannot use, and an output or scratch that overlaps what it must not.
  void check_memory(StreamRef stream) const;

  /// The kernels take up to three batch dimensions; any more that cannot be merged make several launches.
  [[nodiscard]] std::int64_t launches() const { return launches_; }

  /// One launch's view of a tensor: of the problem's rank, and broadcast to its full extents.
  [[nodiscard]] Tensor view(std::size_t slot, std::int64_t launch) const;

  [[nodiscard]] Argument scalar(std::size_t term) const;
  [[nodiscard]] const Tensor* guide() const { return tensors_[slot::guide]; }
  [[nodiscard]] const GemmOptions& options() const { return options_; }

 private:
  /// See kernels_templates/gemm/scales.cuh.
  static constexpr std::int64_t scale_stride_limit = 1 << 29;
  static constexpr int max_batch_dims = Tensor::max_rank - 2;

  /// Strides over the call's batch dimensions, rows and columns; 0 where the tensor is broadcast.
  struct Strides {
    std::array<std::int64_t, max_batch_dims> batch;
    std::int64_t row;
    std::int64_t col;
  };

  template <class... Values>
  [[noreturn]] void wrong(fmt::format_string<Values...> text, Values&&... values) const {
    refuse("{}: {}", problem_.call(), fmt::format(text, std::forward<Values>(values)...));
  }

  [[nodiscard]] std::string_view name_of(std::size_t slot) const;
  /// Refuses a tensor unless all its dimensions but the last `skipped` broadcast to those of the products.
  void check_broadcast(std::size_t slot, const Tensor& tensor, int skipped) const;
  [[nodiscard]] bool broadcasts(const Tensor& tensor, int skipped) const;
  void check_groups() const;
  void check_shapes() const;
  /// Refuses numbers that the epilogue's type cannot hold, and sums that the output's may not.
  void check_ranges() const;
  void add(std::size_t slot, const Tensor& tensor);
  void add_term(std::size_t index, const Tensor& tensor);
  void read_epilogue();
  void read_scales();
  void read_scales_along_k();
  void describe_mx_scales();
  [[nodiscard]] std::array<std::int64_t, 2> matrix_extents(std::size_t slot) const;
  void merge_batch_dims();
  void fold_batch_into_rows();
  void describe_operands();

  const GemmOptions& options_;
  GemmProblem problem_;
  std::array<const Tensor*, slot::count> tensors_{};
  std::array<Strides, slot::count> strides_;  ///< Only those of the tensors that are there.
  std::array<std::int64_t, max_batch_dims> batch_{};
  int batch_dims_ = 0;
  std::int64_t launches_ = 1;
};

}  // namespace tilemint::ops
