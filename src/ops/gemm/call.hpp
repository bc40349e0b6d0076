// Checks the arguments of one gemm(), and brings them into the form that the kernels take.
#pragma once

#include "ops/gemm/problem.hpp"
#include "tilemint/gemm.hpp"

namespace tilemint::ops {

/// Positions among a call's tensors. The epilogue's terms follow, in their own order.
namespace slot {
inline constexpr std::size_t a = 0, b = 1, out = 2, gate = 3, first_term = 4, count = first_term + term::count;
}

class GemmCall {
 public:
  /// Looks at shapes, types and alignment, but not at memory. The arguments must outlive it.
  GemmCall(const Tensor& a, const Tensor& b, const Tensor& out, const GemmOptions& options);

  [[nodiscard]] const GemmProblem& problem() const { return problem_; }

  /// Refuses memory that the stream cannot use, and an output that overlaps what it must not.
  void check_memory(StreamRef stream) const;

  /// The kernels take up to three batch dimensions; any more that cannot be merged make several launches.
  [[nodiscard]] std::int64_t launches() const { return launches_; }

  /// One launch's view of a tensor: of the problem's rank, and broadcast to its full extents.
  [[nodiscard]] Tensor view(std::size_t slot, std::int64_t launch) const;

  [[nodiscard]] Argument scalar(std::size_t term) const;

 private:
  static constexpr int max_batch_dims = Tensor::max_rank - 2;

  /// Strides over the call's batch dimensions, rows and columns; 0 where the tensor is broadcast.
  struct Strides {
    std::array<std::int64_t, max_batch_dims> batch;
    std::int64_t row;
    std::int64_t col;
  };

  [[nodiscard]] std::string_view name_of(std::size_t slot) const;
  void check_shapes() const;
  void add(std::size_t slot, const Tensor& tensor);
  void add_term(std::size_t index, const Tensor& tensor);
  void read_epilogue();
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
