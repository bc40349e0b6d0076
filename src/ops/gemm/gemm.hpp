// A call of gemm or grouped_gemm; see dispatch/operation.hpp.
#pragma once

#include "ops/gemm/arguments.hpp"
#include "ops/gemm/plan.hpp"

namespace tilemint::ops {

/// Positions among a call's tensors. The offsets are what its Schedule reads. The epilogue's terms follow, in their
/// order.
namespace slot {
inline constexpr std::size_t a = 0, b = 1, out = 2, gate = 3, offsets = 4, out_scales = 5, first_term = 6,
                             count = first_term + term::count;
inline constexpr std::size_t scale_a = first_term + term::scale_a, scale_b = scale_a + 1, scale_gate = scale_a + 2;
}  // namespace slot

/// What a listed or routed Schedule reads beside its offsets.
struct Routing {
  const Tensor* matrices = &absent(1);  ///< That of b for each group.
  const Tensor* tokens = &absent(1);    ///< The row of a for each of out's.
  const Tensor* next = &absent(2);      ///< The bytes of each matrix of the product that follows.
};

/// An operand of a plan's kernel. The skinny ones take a batch of one as a matrix.
inline Tensor as_operand(const GemmPlan& plan, const Tensor& batch) {
  return plan.skinny ? Tensor(batch.data(), batch.dtype(), batch.extents().last(2), batch.strides().last(2)) : batch;
}

class Gemm {
 public:
  class Reference;

  explicit Gemm(const GemmProblem& problem);
  /// A product within another operation, which has made its problem and checked its tensors. With `interleaved`, b is
  /// the whole tensor.
  Gemm(const GemmProblem& problem, const GroupedGemmArguments& given, const Routing& routing);
  static Gemm describe(const GemmArguments& given) { return {given.a, given.b, given.out, given.options, nullptr}; }
  static Gemm describe(const GroupedGemmArguments& given) {
    return {given.a, given.b, given.out, given.options, &given.offsets};
  }
  static Plans<GemmPlan> plans(const GemmProblem& problem, const Target& target, Search search);
  void enqueue(const GemmPlan& plan, Launches& to) const;

  /// The same tensors as another problem. If its schedule is counted, this is the count.
  [[nodiscard]] Gemm as(const GemmProblem& other, const Tensor& count) const;
  /// One slice of a tensor: of the problem's rank, and broadcast to its full extents.
  [[nodiscard]] Tensor view(std::size_t slot, std::int64_t slice) const;
  /// The epilogue's numbers and tensors, as a kernel takes them.
  void add_terms(ArgumentList& arguments, std::int64_t slice, bool transposed) const;
  [[nodiscard]] const GemmOptions& options() const { return *options_; }

  GemmProblem problem;

 private:
  /// See kernels_templates/tile/scale_tensors.cuh.
  static constexpr std::int64_t scale_stride_limit = 1 << 29;

  /// 0 where the tensor is broadcast.
  struct Strides {
    std::int64_t row;
    std::int64_t col;
  };

  Gemm(const Tensor& a, const Tensor& b, const Tensor& out, const GemmOptions& options, const Tensor* offsets);

  template <class... Values>
  [[noreturn]] void wrong(fmt::format_string<Values...> text, Values&&... values) const {
    refuse("{}: {}", problem.name(), fmt::format(text, std::forward<Values>(values)...));
  }

  [[nodiscard]] std::string_view name_of(std::size_t slot) const;
  /// Refuses a tensor unless all its dimensions but the last `skipped` broadcast to those of the products.
  void check_broadcast(std::size_t slot, const Tensor& tensor, int skipped) const;
  [[nodiscard]] bool broadcasts(const Tensor& tensor, int skipped) const;
  /// Puts tensors with the extents of the matrices in place of b and a gate that are packed or interleaved.
  void stand_in_for_weights();
  void read_packed_weights();
  void read_out_scales();
  void read_norm();
  void check_groups() const;
  void check_shapes() const;
  /// Refuses numbers that the epilogue's type cannot hold, and totals that the output's may not.
  void check_ranges() const;
  void add(std::size_t slot, const Tensor& tensor);
  void add_term(std::size_t index, const Tensor& tensor);
  void read_epilogue();
  void read_scales();
  void read_scales_along_k();
  void describe_mx_scales();
  [[nodiscard]] std::array<std::int64_t, 2> matrix_extents(std::size_t slot) const;
  [[nodiscard]] Argument number(std::size_t term) const;
  /// Whether every stride along the batch dimensions from `first_back` on is a multiple of `elements`.
  [[nodiscard]] bool batch_strides_divide(std::size_t slot, std::int64_t elements, int first_back = 1) const;
  void merge_batch_into_rows();
  void describe_operands();
  /// a, b or the gate as the kernel reads it, through scratch if need be.
  [[nodiscard]] Tensor input(const GemmPlan& plan, std::size_t operand, OperandLayout layout, std::int64_t slice,
                             Launches& to) const;
  /// a after a norm that has a kernel of its own.
  [[nodiscard]] Tensor normalized(const Tensor& a, Launches& to) const;
  /// The arguments of a norm within the product.
  void add_norm(ArgumentList& arguments) const;
  /// Adds a, the weights and their gate to the arguments of a weight-only kernel.
  void add_packed_operands(ArgumentList& arguments, const GemmPlan& plan, std::int64_t slice, Launches& to) const;
  [[nodiscard]] Tensor permuted(const Tensor& x, const Tensor& order, const Tensor& order_of_gate, Launches& to) const;
  void enqueue_slice(const GemmPlan& plan, std::int64_t slice, Launches& to) const;
  void enqueue_cuda_tile(const GemmPlan& plan, std::int64_t slice, Launches& to) const;

  const GemmOptions* options_;
  std::array<const Tensor*, slot::count> tensors_{};
  std::array<Strides, slot::count> strides_{};
  Routing routing_;
  std::shared_ptr<std::deque<Tensor>> own_;  ///< Those of the tensors that are not the caller's.
  Dims batch_;
  /// The kernels take up to three batch dimensions. Their order stays, since an epilogue sees a matrix's number.
  MergedDims dims_;
};

}  // namespace tilemint::ops
