// A call of softmax, rms_norm or layer_norm; see dispatch/operation.hpp.
#pragma once

#include "dispatch/operation.hpp"
#include "ops/rows/arguments.hpp"
#include "rows/config.cuh"

namespace tilemint::ops {

using kernels::RowKind;

struct RowProblem {
  std::int64_t rows = 0;
  std::int64_t cols = 0;
  RowKind kind{};
  DType dtype{};
  DType out{};
  DType weight{};
  bool adds = false;    ///< There is a residual.
  bool aligned = true;  ///< All rows are dense, and start and end at multiples of 16 bytes.
  RowScales scales{};
  bool zero_centered = false;

  [[nodiscard]] std::string_view name() const;
  void fields(Fields& line);
  void check() const;
  [[nodiscard]] double tolerance() const;
  [[nodiscard]] DType narrowest() const { return std::max({dtype, out, weight}); }
  [[nodiscard]] bool has_whole_vectors() const {
    return cols % static_cast<std::int64_t>(16 / size_of(narrowest())) == 0;
  }
  [[nodiscard]] bool quantizes() const { return scales != RowScales::none; }
  [[nodiscard]] std::int64_t scales_in_row() const { return scales == RowScales::row ? 1 : ceil_div(cols, 128); }
  [[nodiscard]] bool is_empty() const { return rows == 0 || cols == 0; }
};

struct RowPlan : kernels::RowTiling {
  int split = 1;  ///< The blocks of a cluster that share a row. The problem and this give `splits` and `unaligned`.

  [[nodiscard]] std::string name() const;
  bool operator==(const RowPlan&) const = default;
};

struct Rows {
  class Reference;

  /// The tensors of any of the three operations. All but the first two may be null.
  struct Given {
    const Tensor* x = nullptr;
    const Tensor* out = nullptr;
    const Tensor* weight = nullptr;
    const Tensor* bias = nullptr;
    const Tensor* residual = nullptr;
    const Tensor* sum = nullptr;
    double eps = 0;
    const Tensor* scales = nullptr;
    RowScales quantize{};
    bool zero_centered = false;
  };

  RowProblem problem;
  Given given;
  MergedDims dims;  ///< Of out, x, residual, sum and scales.

  explicit Rows(const RowProblem& problem) : problem(problem) {}
  Rows(RowKind kind, const Given& given);
  static Rows describe(const SoftmaxArguments& given);
  static Rows describe(const RmsNormArguments& given);
  static Rows describe(const LayerNormArguments& given);
  static Plans<RowPlan> plans(const RowProblem& problem, const Target& target, Search search);
  void enqueue(const RowPlan& plan, Launches& to) const;
};

}  // namespace tilemint::ops
