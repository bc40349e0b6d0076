// The entry points of the backward passes of softmax and the norms, and the checks of their arguments.
#include <cmath>

#include "ops/rows_backward/reference.hpp"
#include "tilemint/map.hpp"

namespace tilemint {
namespace {

/// Without rows, the weights' gradients are sums of nothing.
void clear_gradients(StreamRef stream, std::initializer_list<std::optional<Tensor>> gradients) {
  for (const std::optional<Tensor>& gradient : gradients) {
    if (gradient) map(stream, Expression("0"), {}, *gradient);
  }
}

}  // namespace

void softmax_backward(StreamRef stream, const Tensor& grad_out, const Tensor& out, const Tensor& grad_x,
                      const SoftmaxBackwardOptions& options) {
  ops::run<ops::RowsBackward>(stream, ops::SoftmaxBackwardArguments{grad_out, out, grad_x, options});
}

Problem softmax_backward_problem(const Tensor& grad_out, const Tensor& out, const Tensor& grad_x,
                                 const SoftmaxBackwardOptions& options) {
  return ops::problem_of<ops::RowsBackward>(ops::SoftmaxBackwardArguments{grad_out, out, grad_x, options});
}

void rms_norm_backward(StreamRef stream, const Tensor& grad_out, const Tensor& x, const Tensor& grad_x,
                       const RmsNormBackwardOptions& options) {
  if (!ops::run<ops::RowsBackward>(stream, ops::RmsNormBackwardArguments{grad_out, x, grad_x, options}))
    clear_gradients(stream, {options.grad_weight});
}

Problem rms_norm_backward_problem(const Tensor& grad_out, const Tensor& x, const Tensor& grad_x,
                                  const RmsNormBackwardOptions& options) {
  return ops::problem_of<ops::RowsBackward>(ops::RmsNormBackwardArguments{grad_out, x, grad_x, options});
}

void layer_norm_backward(StreamRef stream, const Tensor& grad_out, const Tensor& x, const Tensor& grad_x,
                         const LayerNormBackwardOptions& options) {
  if (!ops::run<ops::RowsBackward>(stream, ops::LayerNormBackwardArguments{grad_out, x, grad_x, options}))
    clear_gradients(stream, {options.grad_weight, options.grad_bias});
}

Problem layer_norm_backward_problem(const Tensor& grad_out, const Tensor& x, const Tensor& grad_x,
                                    const LayerNormBackwardOptions& options) {
  return ops::problem_of<ops::RowsBackward>(ops::LayerNormBackwardArguments{grad_out, x, grad_x, options});
}

namespace ops {
namespace {

void check_backward_tensors(std::string_view call, const Named& x, const RowsBackward::Given& given) {
  check_has_rows(call, x);
  Refusals wrong(call);
  wrong.check([&] { check_extents(call, {"grad_out", given.grad_out}, x); });
  wrong.check([&] { check_extents(call, {"grad_x", given.grad_x}, x); });
  wrong.check([&] { check_gradient(call, {"grad_sum", given.grad_sum}, x); });
  for (const Named& row : {Named{"weight", given.weight}, {"bias", given.bias}}) {
    if (row.tensor != nullptr) wrong.check([&] { check_extents(call, row, x, given.x->rank() - 1); });
  }
  if (given.weight != nullptr && given.bias != nullptr)
    wrong.check([&] { check_type(call, {"bias", given.bias}, given.weight->dtype()); });
  wrong.check([&] { check_gradient(call, {"grad_weight", given.grad_weight}, {"weight", given.weight}); });
  wrong.check([&] { check_gradient(call, {"grad_bias", given.grad_bias}, {"bias", given.bias}); });
  wrong.unless(given.eps >= 0 && !std::isinf(given.eps), "eps is {}, but must be a number from 0", given.eps);
  wrong.raise();
  if (given.x->dtype() != DType::f64) check_f32(call, "eps", given.eps);
}

}  // namespace

Problem parse_softmax_backward(const Fields::Values& values) {
  return parse<RowsBackward>(values, {.kind = RowKind::softmax});
}
Problem parse_rms_norm_backward(const Fields::Values& values) {
  return parse<RowsBackward>(values, {.kind = RowKind::rms_norm});
}
Problem parse_layer_norm_backward(const Fields::Values& values) {
  return parse<RowsBackward>(values, {.kind = RowKind::layer_norm});
}

std::string_view RowBackwardProblem::name() const {
  return kind == RowKind::softmax    ? "softmax_backward"
         : kind == RowKind::rms_norm ? "rms_norm_backward"
                                     : "layer_norm_backward";
}

void RowBackwardProblem::fields(Fields& line) {
  line.shown("rows", rows, 1);
  line.required("cols", cols);
  line.required("dtype", dtype);
  line.optional("grad_out", grad_out, dtype);
  line.optional("grad_x", grad_x, dtype);
  kind == RowKind::softmax ? void(weight = dtype) : line.optional("weight", weight, dtype);
  if (kind == RowKind::rms_norm) line.optional("grad_sum", adds, false);
  bool unaligned = aligned != has_whole_vectors();
  line.optional("unaligned", unaligned, false);
  aligned = has_whole_vectors() && !unaligned;
}

void RowBackwardProblem::check() const {
  for (const auto& [tensor, type] : {std::pair(kind == RowKind::softmax ? "out" : "x", dtype),
                                     {"grad_out", grad_out},
                                     {"grad_x", grad_x},
                                     {"weight", weight}}) {
    if (!is_float(type)) refuse("{}: {} is {}, but must be bf16, f16, f32 or f64", name(), tensor, name_of(type));
  }
  check_size(name(), rows, cols);
  if (std::max(rows, cols) > INT32_MAX)
    refuse("{}: there are {} rows of {}, but each may be at most 2^31 - 1", name(), rows, cols);
}

RowsBackward RowsBackward::describe(const SoftmaxBackwardArguments& given) {
  return {RowKind::softmax, {&given.grad_out, &given.out, &given.grad_x}};
}

RowsBackward RowsBackward::describe(const RmsNormBackwardArguments& given) {
  const RmsNormBackwardOptions& options = given.options;
  return {RowKind::rms_norm,
          {&given.grad_out, &given.x, &given.grad_x, or_null(options.weight), or_null(options.grad_weight), options.eps,
           nullptr, nullptr, or_null(options.grad_sum), options.zero_centered}};
}

RowsBackward RowsBackward::describe(const LayerNormBackwardArguments& given) {
  const LayerNormBackwardOptions& options = given.options;
  return {RowKind::layer_norm,
          {&given.grad_out, &given.x, &given.grad_x, or_null(options.weight), or_null(options.grad_weight), options.eps,
           or_null(options.bias), or_null(options.grad_bias)}};
}

RowsBackward::RowsBackward(RowKind kind, const Given& given) : problem{.kind = kind}, given(given) {
  check_backward_tensors(problem.name(), {kind == RowKind::softmax ? "out" : "x", given.x}, given);
  dims = MergedDims({given.grad_x, given.x, given.grad_out, given.grad_sum}, given.x->rank() - 1);
  dims.keep(2);
  // A tile spans the last of those dimensions.
  if (dims.rank() > 1 && dims.extent(1) < std::min<std::int64_t>(dims.extent(2), 32)) dims.swap(1, 2);
  const Tensor* const typed = given.weight != nullptr ? given.weight : given.bias != nullptr ? given.bias : given.x;
  problem = {given.x->size() == 0 ? 0 : dims.extent(1) * dims.extent(2),
             given.x->extent(-1),
             kind,
             given.x->dtype(),
             given.grad_out->dtype(),
             given.grad_x->dtype(),
             typed->dtype(),
             given.grad_sum != nullptr};
  problem.check();
  problem.aligned = problem.has_whole_vectors() &&
                    (given.weight == nullptr || (is_aligned(given.weight->data(), 16) && given.weight->stride(0) == 1));
  for (std::size_t i = 0; i < 4; ++i) problem.aligned &= dims.has_aligned_rows(i);
}

}  // namespace ops
}  // namespace tilemint
