#pragma once

#include "base/integers.hpp"
#include "base/tensor/dtype.hpp"
#include "gemm/config.cuh"
#include "ops/gemm/epilogue.hpp"
#include "ops/weights/packed.hpp"

namespace tilemint::ops {

struct OperandLayout {
  bool column_major = false;
  bool aligned = true;  ///< It can be an Input or Output of that order as it is.
};

using kernels::Norm;
using kernels::Scaling;
using kernels::Schedule;

/// The most products of i8, each up to 2^14, whose sum an i32 is sure to hold.
inline constexpr std::int64_t max_k_in_i32 = (1 << 17) - 1;

/// With more, a product is too long to gain from loading its weights early, and reads them too often to evict them
/// first.
inline constexpr std::int64_t max_rows_of_early_loads = 256;

struct GemmProblem;
bool pays_to_dequantize(const GemmProblem& p);

/// With groups, `batch` counts them, and all of them share one a and one output of `m` rows.
struct GemmProblem {
  std::int64_t batch = 1;
  std::int64_t m = 0;
  std::int64_t n = 0;
  std::int64_t k = 0;
  std::int64_t a_batch = 1;  ///< Distinct matrices: fewer than `batch` where they are broadcast.
  std::int64_t b_batch = 1;
  std::int64_t scratch_limit = 0;  ///< Of an emulated product; otherwise 0.
  std::int64_t tokens = 0;         ///< The rows of a, if the schedule is routed.
  EpilogueShape epilogue{};
  DType dtype = DType::bf16;
  DType b_dtype = DType::bf16;
  DType out = DType::bf16;
  OperandLayout a{};
  OperandLayout b{.column_major = true};
  OperandLayout c{};
  bool gate_aligned = true;  ///< In the order of b.
  bool tf32 = false;
  bool batch_invariant = false;
  std::uint8_t rank = 3;  ///< 5 where the batch dimensions cannot be merged into one.
  Scaling scaling = Scaling::none;
  Schedule schedule = Schedule::all;
  bool scales_aligned = true;  ///< Those of mx can be read as words of four.
  bool fast_sums = false;      ///< fp8 is accumulated without promotion.
  bool dequantized = false;    ///< MXFP8 is multiplied by its scales in scratch first.
  Packing packing{};           ///< Of b and the gate, in a weight-only product.
  bool interleaved = false;    ///< One tensor has the gate in its even columns, and b in its odd ones.
  bool constant_weights = false;
  Norm norm = Norm::none;
  DType norm_dtype{};        ///< Of its weight.
  bool norm_aligned = true;  ///< That weight is dense, and starts at a multiple of 16 bytes.
  std::array<std::uint8_t, 5> padding{};

  void fields(Fields& line);
  /// The fields that are just a member each.
  void option_fields(Fields& line) {
    line.optional("batch_invariant", batch_invariant, false);
    line.optional("fast_sums", fast_sums, false);
  }
  /// Refuses types and sizes that no kernel takes.
  void check() const;
  /// Sets the members that follow from the others.
  void finish() {
    fast_sums &= is_fp8(dtype) && scaling == Scaling::none;
    constant_weights &= m <= max_rows_of_early_loads && schedule == Schedule::all && !is_emulated();
    dequantized = pays_to_dequantize(*this);
  }
  [[nodiscard]] double tolerance() const;
  [[nodiscard]] bool has_user_code() const { return epilogue.extras.code != nullptr; }
  [[nodiscard]] bool is_empty() const { return batch == 0 || m == 0 || n == 0; }
  /// True f32 and f64, which wgmma cannot multiply. They need warps in two dimensions, as the portable lowering has.
  [[nodiscard]] bool is_portable() const { return dtype == DType::f64 || (dtype == DType::f32 && !tf32); }
  [[nodiscard]] bool is_grouped() const { return schedule != Schedule::all && schedule != Schedule::counted; }
  [[nodiscard]] bool is_listed() const { return schedule == Schedule::listed || is_routed(); }
  [[nodiscard]] bool is_routed() const { return schedule == Schedule::routed; }
  /// Whether the kernel gathers the rows of a. With act-order, the kernel that permutes them does.
  [[nodiscard]] bool gathers() const { return is_routed() && !packing.permuted; }
  [[nodiscard]] bool has_out_scales() const { return is_fp8(out); }
  [[nodiscard]] WeightLayout weight_layout() const { return packing.with_extents(interleaved ? 2 * n : n, k); }
  [[nodiscard]] bool has_norm() const { return norm != Norm::none; }
  [[nodiscard]] bool is_emulated() const { return scratch_limit > 0; }
  [[nodiscard]] std::string_view name() const { return is_grouped() ? "grouped_gemm" : "gemm"; }
  [[nodiscard]] std::int64_t out_batch() const { return is_grouped() ? 1 : batch; }
  /// These two are as the main kernel sees them.
  [[nodiscard]] DType loaded_type() const { return dequantized ? DType::bf16 : dtype; }
  [[nodiscard]] Scaling loaded_scaling() const { return dequantized ? Scaling::none : scaling; }
  /// Whether the tensor cores sum only over a promotion interval, whose result is then added to the accumulator.
  [[nodiscard]] bool promotes() const {
    return !dequantized && (scaling != Scaling::none || (is_fp8(dtype) && !fast_sums));
  }
  /// Whether accumulators of i8 are carried beyond 32 bits.
  [[nodiscard]] bool has_long_sums() const {
    return accumulator_type() == DType::i32 && out != DType::i32 && (k > max_k_in_i32 || out == DType::i64);
  }
  [[nodiscard]] DType accumulator_type() const {
    return dtype == DType::f64 ? dtype : dtype == DType::i8 && scaling == Scaling::none ? DType::i32 : DType::f32;
  }
  /// Of the scales of a row of a or a column of b, if they change along k.
  [[nodiscard]] std::int64_t scales_along_k() const { return ceil_div(k, scaling == Scaling::mx ? 32 : 128); }
};

/// The groups that have any rows, if each row goes to any by chance.
std::int64_t filled_groups(const GemmProblem& problem);

}  // namespace tilemint::ops
