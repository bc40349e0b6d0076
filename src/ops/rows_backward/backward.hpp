// A call of softmax_backward, rms_norm_backward or layer_norm_backward; see dispatch/operation.hpp.
#pragma once

#include "ops/rows/rows.hpp"
#include "ops/rows_backward/arguments.hpp"

namespace tilemint::ops {

struct RowBackwardProblem {
  std::int64_t rows = 0;
  std::int64_t cols = 0;
  RowKind kind{};
  DType dtype{};  ///< Of x, or of a softmax's result.
  DType grad_out{};
  DType grad_x{};
  DType weight{};
  bool adds = false;    ///< There is a grad_sum.
  bool aligned = true;  ///< All rows are dense, and start and end at multiples of 16 bytes.
  std::uint8_t padding = 0;

  [[nodiscard]] std::string_view name() const;
  void fields(Fields& line);
  void check() const;
  [[nodiscard]] double tolerance() const {
    return 8 * std::max({rounding_of(grad_x), rounding_of(weight), 64 * rounding_of(number())});
  }
  [[nodiscard]] DType number() const { return dtype == DType::f64 ? DType::f64 : DType::f32; }
  [[nodiscard]] bool has_whole_vectors() const {
    return cols % static_cast<std::int64_t>(16 / size_of(std::max({dtype, grad_out, grad_x, weight}))) == 0;
  }
  [[nodiscard]] bool is_empty() const { return rows == 0 || cols == 0; }
};

struct RowsBackward {
  class Reference;

  /// All but the first three may be null.
  struct Given {
    const Tensor* grad_out = nullptr;
    const Tensor* x = nullptr;
    const Tensor* grad_x = nullptr;
    const Tensor* weight = nullptr;
    const Tensor* grad_weight = nullptr;
    double eps = 0;
    const Tensor* bias = nullptr;
    const Tensor* grad_bias = nullptr;
    const Tensor* grad_sum = nullptr;
    bool zero_centered = false;
  };

  RowBackwardProblem problem;
  Given given;
  MergedDims dims;  ///< Of grad_x, x, grad_out and grad_sum.

  explicit RowsBackward(const RowBackwardProblem& problem) : problem(problem) {}
  RowsBackward(RowKind kind, const Given& given);
  static RowsBackward describe(const SoftmaxBackwardArguments& given);
  static RowsBackward describe(const RmsNormBackwardArguments& given);
  static RowsBackward describe(const LayerNormBackwardArguments& given);
  static Plans<RowPlan> plans(const RowBackwardProblem& problem, const Target& target, Search search);
  void enqueue(const RowPlan& plan, Launches& to) const;
};

}  // namespace tilemint::ops
