// The entry points of softmax and the norms, and the checks of their arguments.
#include <cmath>

#include "ops/rows/reference.hpp"

namespace tilemint {

void softmax(StreamRef stream, const Tensor& x, const Tensor& out) {
  ops::run<ops::Rows>(stream, ops::SoftmaxArguments{x, out});
}

Problem softmax_problem(const Tensor& x, const Tensor& out) {
  return ops::problem_of<ops::Rows>(ops::SoftmaxArguments{x, out});
}

void rms_norm(StreamRef stream, const Tensor& x, const Tensor& out, const RmsNormOptions& options) {
  ops::run<ops::Rows>(stream, ops::RmsNormArguments{x, out, options});
}

Problem rms_norm_problem(const Tensor& x, const Tensor& out, const RmsNormOptions& options) {
  return ops::problem_of<ops::Rows>(ops::RmsNormArguments{x, out, options});
}

void layer_norm(StreamRef stream, const Tensor& x, const Tensor& out, const LayerNormOptions& options) {
  ops::run<ops::Rows>(stream, ops::LayerNormArguments{x, out, options});
}

Problem layer_norm_problem(const Tensor& x, const Tensor& out, const LayerNormOptions& options) {
  return ops::problem_of<ops::Rows>(ops::LayerNormArguments{x, out, options});
}

namespace ops {
namespace {

void check_tensors(std::string_view call, const Rows::Given& given) {
  const Named x{"x", given.x};
  check_has_rows(call, x);
  for (const Named& same : {Named{"out", given.out}, {"residual", given.residual}, {"sum", given.sum}}) {
    if (same.tensor == nullptr) continue;
    check_extents(call, same, x);
    if (same.name != "out") check_type(call, same, given.x->dtype());
  }
  for (const Named& row : {Named{"weight", given.weight}, {"bias", given.bias}}) {
    if (row.tensor != nullptr) check_extents(call, row, x, given.x->rank() - 1);
  }
  if (given.weight != nullptr && given.bias != nullptr) check_type(call, {"bias", given.bias}, given.weight->dtype());
  if (given.quantize > RowScales::block_1x128 || (given.scales == nullptr) != (given.quantize == RowScales::none))
    refuse("{}: scales go with a quantize of row or 1x128, which needs them", call);
  if (given.scales != nullptr) {
    const std::int64_t cols = given.x->extent(-1);
    if (cols == 0) refuse("{}: the rows of x are empty, and have no scale", call);
    const Tensor expected = given.x->slice(-1, 0, given.quantize == RowScales::row ? 1 : ceil_div(cols, 128));
    check_type(call, {"scales", given.scales}, DType::f32);
    if (!std::ranges::equal(given.scales->extents(), expected.extents()))
      refuse("{}: x is {}, so scales must be {}, but they are {}", call, given.x->shape_text(), expected.shape_text(),
             given.scales->shape_text());
  }
  if (given.sum != nullptr && given.residual == nullptr) refuse("{}: there is a sum, but no residual", call);
  if (!(given.eps >= 0) || std::isinf(given.eps)) refuse("{}: eps is {}, but must be a number from 0", call, given.eps);
  if (given.x->dtype() != DType::f64) check_f32(call, "eps", given.eps);
}

}  // namespace

Problem parse_softmax(const Fields::Values& values) { return parse<Rows>(values, {.kind = RowKind::softmax}); }
Problem parse_rms_norm(const Fields::Values& values) { return parse<Rows>(values, {.kind = RowKind::rms_norm}); }
Problem parse_layer_norm(const Fields::Values& values) { return parse<Rows>(values, {.kind = RowKind::layer_norm}); }

std::string_view RowProblem::name() const {
  return kind == RowKind::softmax ? "softmax" : kind == RowKind::rms_norm ? "rms_norm" : "layer_norm";
}

void RowProblem::fields(Fields& line) {
  line.shown("rows", rows, 1);
  line.required("cols", cols);
  line.required("dtype", dtype);
  if (kind == RowKind::rms_norm) line.choice("scales", scales, {"none", "row", "1x128"});
  line.optional("out", out, quantizes() ? DType::e4m3 : dtype);
  kind == RowKind::softmax ? void(weight = dtype) : line.optional("weight", weight, dtype);
  if (kind == RowKind::rms_norm) line.optional("residual", adds, false);
  if (kind == RowKind::rms_norm) line.optional("zero_centered", zero_centered, false);
  bool unaligned = aligned != has_whole_vectors();
  line.optional("unaligned", unaligned, false);
  aligned = has_whole_vectors() && !unaligned;
}

void RowProblem::check() const {
  if (quantizes() && ((!is_fp8(out) && out != DType::i8) || dtype == DType::f64 || weight == DType::f64))
    refuse("rms_norm: out is {}, but with quantize it must be e4m3, e5m2 or i8, and nothing may be f64", name_of(out));
  for (const auto& [tensor, type] :
       {std::pair("x", dtype), std::pair("out", quantizes() ? dtype : out), std::pair("weight", weight)}) {
    if (!is_float(type)) refuse("{}: {} is {}, but must be bf16, f16, f32 or f64", name(), tensor, name_of(type));
  }
  check_size(name(), rows, cols);
}

Rows Rows::describe(const SoftmaxArguments& given) { return {RowKind::softmax, {&given.x, &given.out}}; }

Rows Rows::describe(const RmsNormArguments& given) {
  const RmsNormOptions& options = given.options;
  return {RowKind::rms_norm,
          {&given.x, &given.out, or_null(options.weight), nullptr, or_null(options.residual), or_null(options.sum),
           options.eps, or_null(options.scales), options.quantize, options.zero_centered}};
}

Rows Rows::describe(const LayerNormArguments& given) {
  const LayerNormOptions& options = given.options;
  return {RowKind::layer_norm,
          {&given.x, &given.out, or_null(options.weight), or_null(options.bias), nullptr, nullptr, options.eps}};
}

Rows::Rows(RowKind kind, const Given& given) : problem{.kind = kind}, given(given) {
  check_tensors(problem.name(), given);
  dims = MergedDims({given.out, given.x, given.residual, given.sum, given.scales}, given.x->rank() - 1);
  dims.keep(2);
  // A tile spans the last of those dimensions.
  if (dims.rank() > 1 && dims.extent(1) < std::min<std::int64_t>(dims.extent(2), 32)) dims.swap(1, 2);
  const Tensor* const typed = given.weight != nullptr ? given.weight : given.bias != nullptr ? given.bias : given.x;
  problem = {given.x->size() == 0 ? 0 : dims.extent(1) * dims.extent(2),
             given.x->extent(-1),
             kind,
             given.x->dtype(),
             given.out->dtype(),
             typed->dtype(),
             given.residual != nullptr};
  problem.scales = given.quantize;
  problem.zero_centered = given.zero_centered && given.weight != nullptr;
  problem.check();
  const auto is_aligned_row = [](const Tensor* row) {
    return row == nullptr || (is_aligned(row->data(), 16) && row->stride(0) == 1);
  };
  problem.aligned = problem.has_whole_vectors() && is_aligned_row(given.weight) && is_aligned_row(given.bias);
  for (std::size_t i = 0; i < 4; ++i) problem.aligned &= dims.has_aligned_rows(i);
}

}  // namespace ops
}  // namespace tilemint
