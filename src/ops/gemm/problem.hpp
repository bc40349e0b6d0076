#pragma once

#include "ops/epilogue.hpp"
#include "tilemint/problem.hpp"

namespace tilemint::ops {

/// How a matrix lies in memory.
struct Lie {
  bool column_major = false;
  bool aligned = true;  ///< It can be an Input or Output of that order as it is.
};

/// It has no padding of the compiler's, so that its bytes can be a key.
struct GemmProblem {
  std::int64_t batch = 1;
  std::int64_t m = 0;
  std::int64_t n = 0;
  std::int64_t k = 0;
  std::int64_t a_batch = 1;  ///< Distinct matrices: fewer than `batch` where they are broadcast.
  std::int64_t b_batch = 1;
  EpilogueShape epilogue;
  DType dtype = DType::bf16;
  DType out = DType::bf16;
  Lie a;
  Lie b{.column_major = true};
  Lie c;
  bool gate_aligned = true;  ///< In the order of b.
  bool tf32 = false;
  bool invariant = false;
  std::uint8_t rank = 3;  ///< 5 where the batch dimensions cannot be merged into one.
  std::array<std::uint8_t, 4> padding{};

  [[nodiscard]] bool is_empty() const { return batch == 0 || m == 0 || n == 0; }
  /// True f32, which tensor cores cannot multiply.
  [[nodiscard]] bool is_exact() const { return dtype == DType::f32 && !tf32; }
};

/// Refuses types and sizes that no kernel takes.
void check_gemm(const GemmProblem& problem);

/// One line of gemm, without ranges.
GemmProblem read_gemm(std::string_view line);
std::string line_of(const GemmProblem& problem);

Problem parse_gemm(const Fields& fields);
Problem wrap(const GemmProblem& problem);

}  // namespace tilemint::ops
