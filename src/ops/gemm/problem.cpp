#include "ops/gemm/problem.hpp"
#include "ops/gemm/emulation.hpp"
#include "runtime/arguments.hpp"

#include <cmath>

namespace tilemint::ops {
namespace {

void check_weight_only(const GemmProblem& p) {
  if ((p.dtype != DType::bf16 && p.dtype != DType::f16) || p.b_dtype != p.dtype)
    refuse("{}: a is {}, but must be bf16 or f16 beside packed weights", p.name(), name_of(p.dtype));
  if (!is_float(p.out) || p.out == DType::f64)
    refuse("{}: the output is {}, but must be bf16, f16 or f32 with packed weights", p.name(), name_of(p.out));
  (void)p.weight_layout().code();
}

void check_types(const GemmProblem& p) {
  if (p.packing) return check_weight_only(p);
  if (p.dtype != p.b_dtype && !(is_fp8(p.dtype) && is_fp8(p.b_dtype))) {
    refuse("{}: a is {} but b is {}; the types must match, unless both are fp8", p.name(), name_of(p.dtype),
           name_of(p.b_dtype));
  }
  if (!is_float(p.dtype) && !is_fp8(p.dtype) && p.dtype != DType::i8)
    refuse("{}: the inputs are {}, but must be bf16, f16, f32, f64, e4m3, e5m2 or i8", p.name(), name_of(p.dtype));
  const bool is_wide = p.dtype == DType::f64;
  if (p.dtype == DType::i8 && (p.out == DType::i32 || p.out == DType::i64)) {
    if (!p.epilogue.is_plain() || p.scaling != Scaling::none)
      refuse("{}: an {} output gets the exact sums; with scales or an epilogue it must be bf16, f16 or f32", p.name(),
             name_of(p.out));
  } else if (p.has_out_scales()) {
    if (size_of(p.dtype) > 2 || p.has_long_sums() || p.scaling == Scaling::lines || p.scaling == Scaling::mx)
      refuse(
          "{}: an output of fp8 needs inputs of 8 or 16 bits, with no scales of 128x1 or e8m0, and for i8 a k of at "
          "most {}",
          p.name(), max_k_in_i32);
  } else if (!is_float(p.out) || is_wide != (p.out == DType::f64)) {
    refuse("{}: the output is {}, but must be {} for inputs of {}", p.name(), name_of(p.out),
           is_wide                ? "f64"
           : p.dtype == DType::i8 ? "i32, i64, bf16, f16 or f32"
                                  : "bf16, f16 or f32",
           name_of(p.dtype));
  }
  const bool has_scales = p.scaling != Scaling::none || p.epilogue[term::scale_a] || p.epilogue[term::scale_b];
  if (has_scales && size_of(p.dtype) != 1)
    refuse("{}: scales are for inputs of e4m3, e5m2 or i8, but these are {}", p.name(), name_of(p.dtype));
  if (p.scaling == Scaling::mx && !is_fp8(p.dtype)) refuse("{}: e8m0 scales are for inputs of e4m3 or e5m2", p.name());
}

void check_sizes(const GemmProblem& p) {
  const std::string_view many = p.is_grouped() ? "groups" : "batches";
  if (std::max({p.m, p.n, p.k, p.batch}) > runtime::max_operand_extent) {
    refuse("{}: {} {} of {}x{}x{} are too large; each of these is at most {}", p.name(), p.batch, many, p.m, p.n, p.k,
           runtime::max_operand_extent);
  }
  const auto elements = [](std::int64_t count, std::int64_t rows, std::int64_t cols) {
    return static_cast<double>(count) * static_cast<double>(rows * cols);
  };
  if (!p.is_empty() && std::max({elements(p.out_batch(), p.m, p.n), elements(p.a_batch, p.m, p.k),
                                 elements(p.b_batch, p.k, p.n)}) > 0x1p42) {
    refuse("{}: {} {} of {}x{}x{} are larger than any memory", p.name(), p.batch, many, p.m, p.n, p.k);
  }
}

}  // namespace

/// Whether a product of MXFP8 uses each element so often that a copy in bf16 costs less than scaling the accumulator.
bool pays_to_dequantize(const GemmProblem& p) {
  if (p.scaling != Scaling::mx || p.batch_invariant || p.is_empty() || p.k == 0) return false;
  const auto real = [](std::int64_t value) { return static_cast<double>(value); };
  const double cols = real(p.n) * (p.epilogue.gated ? 2 : 1);
  const double vectors = real(p.a_batch) * real(p.m) + real(p.b_batch) * cols;
  return real(p.out_batch()) * real(p.m) * cols > 128 * vectors && 2 * vectors * real(p.k) <= 0x1p31;
}

std::int64_t filled_groups(const GemmProblem& problem) {
  const auto groups = static_cast<double>(problem.batch);
  return static_cast<std::int64_t>(std::ceil(groups * -std::expm1(-static_cast<double>(problem.m) / groups)));
}

void GemmProblem::check() const {
  check_types(*this);
  check_sizes(*this);
  if (has_norm() && !is_float(dtype))
    refuse("{}: a is {}, but a norm takes bf16, f16, f32 or f64", name(), name_of(dtype));
  if (has_norm() && !is_float(norm_dtype))
    refuse("{}: norm_weight is {}, but must be bf16, f16, f32 or f64", name(), name_of(norm_dtype));
  if (has_norm() && is_emulated()) refuse("{}: emulate takes no norm_weight; call rms_norm first", name());
  if (is_emulated()) check_emulation(*this);
}

}  // namespace tilemint::ops
