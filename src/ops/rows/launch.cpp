#include "ops/rows/rows.hpp"

namespace tilemint::ops {
namespace {

/// How far apart the rows of one cluster are, if it repeats. Up to 12 of them share the cost of its weights; more would
/// leave the last wave too ragged. Rows that are 8 apart are equally aligned.
std::int64_t stride_for(std::int64_t batches, std::int64_t rows, std::int64_t at_once) {
  // Clusters do not quite fill the GPU's GPCs.
  const std::int64_t wave = std::max<std::int64_t>(at_once * 15 / 16, 1);
  const std::int64_t clusters = ceil_div(batches * rows, 12 * wave) * wave / batches;
  return std::min(std::max<std::int64_t>(clusters / 8 * 8, 8), rows);
}

const Kernel& row_kernel(const RowProblem& p, const RowPlan& plan) {
  if (p.quantizes()) {
    return built_in_kernel(
        "rows/quantized.cuh",
        fmt::format("rms_norm_quantized<{}, {}, {}, {}, {}, {}, {}>", device_name_of(p.dtype), device_name_of(p.out),
                    device_name_of(p.weight), plan.rows, p.scales == RowScales::row, p.adds, p.zero_centered));
  }
  return built_in_kernel(
      "rows/kernel.cuh",
      fmt::format("{}<{}, {}{}, RowTiling{{.rows={}, .cols={}, .warps={}, .resident={}, .splits={}, .loops={}, "
                  ".unaligned={}{}}}{}>",
                  p.name(), device_name_of(p.dtype), device_name_of(p.out),
                  p.kind == RowKind::softmax ? "" : fmt::format(", {}", device_name_of(p.weight)), plan.rows, plan.cols,
                  plan.warps, plan.resident, plan.split > 1 || plan.loops, plan.loops, !p.aligned,
                  plan.repeats ? ", .repeats=true" : "",
                  p.kind == RowKind::rms_norm ? fmt::format(", {}, {}", p.adds, p.zero_centered) : ""));
}

}  // namespace

void Rows::enqueue(const RowPlan& plan, Launches& to) const {
  const KernelRef kernel = to.kernel([&] { return row_kernel(problem, plan); });
  const std::int64_t at_once = std::int64_t{plan.resident} * to.target().sm_count / plan.split;
  const std::int64_t stride = plan.repeats ? stride_for(dims.extent(2), dims.extent(1), at_once) : 0;
  const std::int64_t tiles =
      dims.extent(2) * (plan.repeats ? stride : ceil_div(dims.extent(1), problem.quantizes() ? 1 : plan.rows));
  if (tiles > INT32_MAX) refuse("{}: x, {}, has too many rows for its strides", problem.name(), given.x->shape_text());
  // A cluster prefetches the row of one that starts a little before it ends.
  const std::int64_t ahead = plan.loops ? 1 : at_once * 3 / 4;
  const Tensor& weight = given.weight == nullptr ? absent(1) : *given.weight;
  const Tensor& bias = given.bias == nullptr ? absent(1) : *given.bias;
  to.for_each(dims.slices(), [&](std::int64_t i) {
    if (problem.quantizes())
      return to.launch(
          kernel, Tiles{tiles},
          {dims.rows(0, i), dims.rows(1, i), dims.rows(4, i), weight, given.eps, dims.rows(2, i), dims.rows(3, i)});
    const auto launch = [&](const auto&... own) {
      to.launch(kernel, Tiles{tiles, plan.split}, {dims.rows(0, i), dims.rows(1, i), stride, ahead, own...});
    };
    if (problem.kind == RowKind::softmax) launch();
    if (problem.kind == RowKind::rms_norm) launch(weight, given.eps, dims.rows(2, i), dims.rows(3, i));
    if (problem.kind == RowKind::layer_norm) launch(weight, given.eps, bias);
  });
}

}  // namespace tilemint::ops
