#include "ops/rows/call.hpp"

#include <cmath>

#include "base/integers.hpp"
#include "base/profiler.hpp"
#include "driver/device_fault.hpp"
#include "ops/checks.hpp"
#include "ops/dispatch.hpp"
#include "ops/memo.hpp"
#include "runtime/launch.hpp"
#include "tilemint/rows.hpp"

namespace tilemint {
namespace ops {
namespace {

const RowArguments& checked(const RowArguments& given) {
  const std::string_view call = call_of(given.kind);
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
  if (given.sum != nullptr && given.residual == nullptr) refuse("{}: there is a sum, but no residual", call);
  if (!(given.eps >= 0) || std::isinf(given.eps)) refuse("{}: eps is {}, but must be a number from 0", call, given.eps);
  if (given.x->dtype() != DType::f64) check_f32(call, "eps", given.eps);
  return given;
}

/// How far apart the rows of one cluster are, if it repeats. Up to 12 of them share the cost of its weights; more would
/// leave the last wave too ragged. Rows that are 8 apart are equally aligned.
std::int64_t stride_for(std::int64_t batches, std::int64_t rows, std::int64_t at_once) {
  // Clusters do not quite fill the GPU's groups of multiprocessors.
  const std::int64_t wave = std::max<std::int64_t>(at_once * 15 / 16, 1);
  const std::int64_t clusters = ceil_div(batches * rows, 12 * wave) * wave / batches;
  return std::min(std::max<std::int64_t>(clusters / 8 * 8, 8), rows);
}

const Tensor* or_null(const std::optional<Tensor>& tensor) { return tensor ? &*tensor : nullptr; }

}  // namespace

RowCall::RowCall(const RowArguments& arguments)
    : given_(checked(arguments)), folded_({given_.out, given_.x, given_.residual, given_.sum}, given_.x->rank() - 1) {
  folded_.keep(2);
  // A tile spans the last of those dimensions.
  if (folded_.rank() > 1 && folded_.extent(1) < std::min<std::int64_t>(folded_.extent(2), 32)) folded_.swap(1, 2);
  const Tensor* const typed = given_.weight != nullptr ? given_.weight
                              : given_.bias != nullptr ? given_.bias
                                                       : given_.x;
  problem_ = {given_.x->size() == 0 ? 0 : folded_.extent(1) * folded_.extent(2),
              given_.x->extent(-1),
              given_.kind,
              given_.x->dtype(),
              given_.out->dtype(),
              typed->dtype(),
              given_.residual != nullptr};
  check_row_problem(problem_);
  const auto is_aligned_row = [](const Tensor* row) {
    return row == nullptr || (is_aligned(row->data(), 16) && row->stride(0) == 1);
  };
  problem_.aligned = problem_.has_whole_vectors() && is_aligned_row(given_.weight) && is_aligned_row(given_.bias);
  for (std::size_t i = 0; i < 4; ++i) problem_.aligned &= folded_.has_aligned_rows(i);
}

void RowCall::launch(StreamRef stream, const RowPlan& plan, const runtime::Loaded& kernel) const {
  const std::int64_t at_once = std::int64_t{plan.resident} * stream.target().sm_count / plan.split;
  const std::int64_t stride = plan.repeats ? stride_for(folded_.extent(2), folded_.extent(1), at_once) : 0;
  const std::int64_t tiles = folded_.extent(2) * (plan.repeats ? stride : ceil_div(folded_.extent(1), plan.rows));
  if (tiles > INT32_MAX)
    refuse("{}: x, {}, has too many rows for its strides", call_of(given_.kind), given_.x->shape_text());
  // A cluster prefetches the row of one that starts a little before it ends.
  const std::int64_t ahead = plan.loops ? 1 : at_once * 3 / 4;
  const auto row = [](const Tensor* tensor) -> const Tensor& { return tensor == nullptr ? absent(1) : *tensor; };
  for (std::int64_t i = 0; i < folded_.launches(); ++i) {
    const std::array views{folded_.view(0, i), folded_.view(1, i),
                           given_.residual == nullptr ? absent(3) : folded_.view(2, i),
                           given_.sum == nullptr ? absent(3) : folded_.view(3, i)};
    const std::array<Argument, 8> arguments{views[0],
                                            views[1],
                                            stride,
                                            ahead,
                                            row(given_.weight),
                                            given_.eps,
                                            given_.kind == RowKind::layer_norm ? row(given_.bias) : views[2],
                                            views[3]};
    runtime::launch(kernel, stream, std::span(arguments).first(kernel.description.parameter_count),
                    runtime::shape_with(kernel, stream, tiles, plan.split));
  }
}

void RowCall::queue(StreamRef stream) const {
  if (problem_.is_empty()) return;
  const driver::CallScope scope(stream.device());
  const std::array<Named, 6> tensors{{{"out", given_.out},
                                      {"sum", given_.sum},
                                      {"x", given_.x},
                                      {"residual", given_.residual},
                                      {"weight", given_.weight},
                                      {"bias", given_.bias}}};
  check_memory(call_of(given_.kind), stream, tensors, 2, InPlace::allowed);
  using Ready = std::pair<RowPlan, const runtime::Loaded*>;
  const auto [plan, kernel] = remembered<Ready>(problem_, stream, [&](bool& is_final) {
    const auto decision = Dispatch<RowOp>::decide(stream, problem_);
    is_final = decision.is_final;
    return Ready{decision.plan, &runtime::load(decision.kernels[0], stream.device())};
  });
  launch(stream, plan, *kernel);
}

}  // namespace ops

void softmax(StreamRef stream, const Tensor& x, const Tensor& out) {
  const ProfilerRange range("softmax");
  ops::RowCall({ops::RowKind::softmax, &x, &out}).queue(stream);
}

void rms_norm(StreamRef stream, const Tensor& x, const Tensor& out, const RmsNormOptions& options) {
  const ProfilerRange range("rms_norm");
  using ops::or_null;
  ops::RowCall({ops::RowKind::rms_norm, &x, &out, or_null(options.weight), nullptr, or_null(options.residual),
                or_null(options.sum), options.eps})
      .queue(stream);
}

void layer_norm(StreamRef stream, const Tensor& x, const Tensor& out, const LayerNormOptions& options) {
  const ProfilerRange range("layer_norm");
  using ops::or_null;
  ops::RowCall({.kind = ops::RowKind::layer_norm,
                .x = &x,
                .out = &out,
                .weight = or_null(options.weight),
                .bias = or_null(options.bias),
                .eps = options.eps})
      .queue(stream);
}

}  // namespace tilemint
