#pragma once

#include "base/integers.hpp"
#include "base/tensor/dtype.hpp"
#include "ops/epilogue.hpp"
#include "tilemint/problem.hpp"

namespace tilemint::ops {

/// How a matrix lies in memory.
struct Lie {
  bool column_major = false;
  bool aligned = true;  ///< It can be an Input or Output of that order as it is.
};

/// As in kernels_templates/gemm/config.cuh. Scales that do not change along k are terms of the epilogue instead.
enum class Scaling : std::uint8_t { none, blocks, lines, mx };
enum class Schedule : std::uint8_t { all, groups, long_groups, counted };

/// The most products of i8, each up to 2^14, whose sum an i32 is sure to hold.
inline constexpr std::int64_t max_k_in_i32 = (1 << 17) - 1;

/// With groups, `batch` counts them, and all of them share one a and one output of `m` rows.
/// It has no padding of the compiler's, so that its bytes can be a key.
struct GemmProblem {
  std::int64_t batch = 1;
  std::int64_t m = 0;
  std::int64_t n = 0;
  std::int64_t k = 0;
  std::int64_t a_batch = 1;  ///< Distinct matrices: fewer than `batch` where they are broadcast.
  std::int64_t b_batch = 1;
  std::int64_t scratch_limit = 0;  ///< Of an emulated product; otherwise 0.
  EpilogueShape epilogue;
  DType dtype = DType::bf16;
  DType b_dtype = DType::bf16;
  DType out = DType::bf16;
  Lie a;
  Lie b{.column_major = true};
  Lie c;
  bool gate_aligned = true;  ///< In the order of b.
  bool tf32 = false;
  bool invariant = false;
  std::uint8_t rank = 3;  ///< 5 where the batch dimensions cannot be merged into one.
  Scaling scaling = Scaling::none;
  Schedule schedule = Schedule::all;
  bool scales_aligned = true;  ///< Those of mx can be read as words of four.
  bool fast = false;           ///< fp8 is summed by the tensor cores alone.
  bool widened = false;        ///< MXFP8 is multiplied by its scales in scratch first. See pays_to_widen().
  std::array<std::uint8_t, 6> padding{};

  [[nodiscard]] bool is_empty() const { return batch == 0 || m == 0 || n == 0; }
  /// True f32 and f64, which wgmma cannot multiply. They need warps in two dimensions, as the portable lowering has.
  [[nodiscard]] bool is_portable() const { return dtype == DType::f64 || (dtype == DType::f32 && !tf32); }
  [[nodiscard]] bool is_grouped() const { return schedule == Schedule::groups || schedule == Schedule::long_groups; }
  [[nodiscard]] bool is_emulated() const { return scratch_limit > 0; }
  [[nodiscard]] std::string_view call() const { return is_grouped() ? "grouped_gemm" : "gemm"; }
  [[nodiscard]] std::int64_t out_batch() const { return is_grouped() ? 1 : batch; }
  /// These two are as the main kernel sees them.
  [[nodiscard]] DType loaded_type() const { return widened ? DType::bf16 : dtype; }
  [[nodiscard]] Scaling loaded_scaling() const { return widened ? Scaling::none : scaling; }
  /// Whether each stretch of k is multiplied by itself, and then added to the sums.
  [[nodiscard]] bool has_stretches() const {
    return !widened && (scaling != Scaling::none || (is_fp8(dtype) && !fast));
  }
  /// Whether sums of i8 are carried beyond 32 bits.
  [[nodiscard]] bool has_long_sums() const {
    return sum_type() == DType::i32 && out != DType::i32 && (k > max_k_in_i32 || out == DType::i64);
  }
  [[nodiscard]] DType sum_type() const {
    return dtype == DType::f64 ? dtype : dtype == DType::i8 && scaling == Scaling::none ? DType::i32 : DType::f32;
  }
  /// Of the scales of one line, if they change along k.
  [[nodiscard]] std::int64_t scales_along_k() const { return ceil_div(k, scaling == Scaling::mx ? 32 : 128); }
};

/// The groups that have any rows, if each row goes to any by chance.
std::int64_t filled_groups(const GemmProblem& problem);

/// Whether a product of MXFP8 uses each element so often that a copy in bf16 costs less than scaling the sums.
bool pays_to_widen(const GemmProblem& problem);

/// Refuses types and sizes that no kernel takes.
void check_gemm(const GemmProblem& problem);

/// One line of gemm or grouped_gemm, without ranges.
GemmProblem read_gemm(std::string_view line);
std::string line_of(const GemmProblem& problem);

Problem parse_gemm(bool grouped, const Fields& fields);
Problem wrap(const GemmProblem& problem);

}  // namespace tilemint::ops
