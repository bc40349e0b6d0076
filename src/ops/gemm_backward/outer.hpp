// The gradient of grouped GEMM's matrices: out[g] = alpha * a[rows of g]^T * b[rows of g].
#pragma once

#include "dispatch/operation.hpp"

namespace tilemint::ops {

struct OuterArguments {
  static constexpr const char* name = "grouped_outer";
  static constexpr std::size_t tensor_count = 4;
  static constexpr std::size_t value_count = 1;

  const Tensor& a;  ///< [rows, m]. Both are aligned, and row-major.
  const Tensor& b;  ///< [rows, n]
  const Tensor& offsets;
  const Tensor& out;  ///< [groups, m, n], in either order. If it is empty, the kernel is only named.
  double alpha = 1;

  void visit(Signature& to) const {
    to.tensor("a", a, Use::read);
    to.tensor("b", b, Use::read);
    to.tensor("offsets", offsets, Use::read);
    to.tensor("out", out, Use::write);
    to.value(alpha);
  }
};

struct OuterProblem {
  DType dtype{};
  DType out{};
  DType offsets = DType::i32;
  bool aligned = true;  ///< The output is, in one order.
  bool has_elements = true;
  std::array<std::uint8_t, 3> padding{};

  static std::string_view name() { return OuterArguments::name; }
  void fields(Fields& line);
  void check() const;
  [[nodiscard]] bool is_empty() const { return !has_elements; }
};

/// Whether that output takes the kernel for aligned ones.
bool is_aligned_outer(const Tensor& out);

struct GroupedOuter {
  OuterProblem problem;
  const OuterArguments* given = nullptr;

  static GroupedOuter describe(const OuterArguments& given);
  void enqueue(OnlyPlan plan, Launches& to) const;
};

}  // namespace tilemint::ops
