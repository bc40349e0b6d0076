// Sums down columns, in a fixed order, for the gradients of what was broadcast.
#pragma once

#include "dispatch/operation.hpp"

namespace tilemint::ops {

struct SumArguments {
  static constexpr const char* name = "sum_rows";
  static constexpr std::size_t tensor_count = 4;
  static constexpr std::size_t value_count = 2;

  const Tensor& x;    ///< [batch, rows, cols]; with offsets, [1, rows, cols].
  const Tensor& out;  ///< [batch, cols], or [groups, cols]. If it is empty, the kernels are only named.
  double factor = 1;
  std::optional<Tensor> offsets{};
  std::optional<Tensor> weights{};  ///< With offsets: an f32 for each row.
  Scratch scratch{};

  void visit(Signature& to) const {
    to.tensor("x", x, Use::read);
    to.tensor("out", out, Use::write);
    to.tensor("offsets", offsets, Use::read);
    to.tensor("weights", weights, Use::read);
    to.value(factor);
    to.scratch(scratch);
  }
};

/// Within another operation. The types and extents alone decide its kernels and its scratch.
void enqueue_sums(Launches& to, const SumArguments& given);

struct SumProblem {
  std::int64_t batch = 1;  ///< Or the groups.
  std::int64_t rows = 0;
  std::int64_t cols = 0;
  DType dtype{};
  DType out{};
  DType offsets = DType::i32;
  bool is_grouped = false;
  std::array<std::uint8_t, 4> padding{};

  static std::string_view name() { return SumArguments::name; }
  void fields(Fields& line);
  void check() const;
  [[nodiscard]] bool is_empty() const { return batch == 0 || cols == 0; }
};

/// As a call of its own.
struct SumRows {
  SumProblem problem;
  const SumArguments* given = nullptr;

  static SumRows describe(const SumArguments& given);
  void enqueue(OnlyPlan plan, Launches& to) const;
};

}  // namespace tilemint::ops
