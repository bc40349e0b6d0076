// The plans and the launches.
#include <cstdlib>

#include "ops/gemm_backward/sums.hpp"
#include "ops/rows_backward/backward.hpp"
#include "runtime/kernel_cache.hpp"

namespace tilemint::ops {
namespace {

constexpr std::string_view backward_header = "rows/backward.cuh";

/// A thread has 128 registers, for x, grad_out, the weight and its sums of so many elements.
std::int64_t elements_of_thread(const RowBackwardProblem& p) { return p.dtype == DType::f64 ? 4 : p.aligned ? 16 : 8; }

RowPlan tiled(const RowBackwardProblem& p, std::int64_t width, std::int64_t least_warps) {
  const std::int64_t warps = std::max(width / (32 * elements_of_thread(p)), least_warps);
  return {{.rows = static_cast<int>(32 * warps * elements_of_thread(p) / width), .cols = static_cast<int>(width),
           .warps = static_cast<int>(warps), .resident = static_cast<int>(16 / warps)}};
}

RowPlan read_twice(const RowBackwardProblem& p) {
  RowPlan plan = tiled(p, 128 * elements_of_thread(p), 4);
  plan.loops = true;
  return plan;
}

}  // namespace

Plans<RowPlan> RowsBackward::plans(const RowBackwardProblem& p, const Target& target, Search search) {
  const std::int64_t widest = 512 * elements_of_thread(p);
  const std::int64_t most_blocks = std::min<std::int64_t>(runtime::max_cluster_size(target), 8);
  std::vector<RowPlan> held;
  if (p.cols <= widest) held.push_back(tiled(p, std::max<std::int64_t>(next_power_of_two(p.cols), 32), 4));
  for (const std::int64_t width : {widest / 2, widest / 4, widest}) {
    if (p.cols <= width || p.cols > most_blocks * width) continue;
    held.push_back(tiled(p, width, 4));
    held.back().split = static_cast<int>(ceil_div(p.cols, width));
  }
  if (const char* text = std::getenv("XR")) {
    RowPlan plan;
    std::sscanf(text, "%d,%d,%d,%d", &plan.rows, &plan.cols, &plan.warps, &plan.resident);
    plan.split = static_cast<int>(ceil_div(p.cols, plan.cols));
    held = {plan};
  }
  return ruled_plans(search, held.empty() ? read_twice(p) : held.front(), read_twice(p), held);
}

void RowsBackward::enqueue(const RowPlan& plan, Launches& to) const {
  const RowBackwardProblem& p = problem;
  const std::string types = fmt::format("RowKind::{}, {}, {}", p.name().substr(0, p.name().rfind('_')), device_name_of(p.dtype), device_name_of(p.grad_out));
  const KernelRef kernel = to.kernel(backward_header,
      "rows_backward<{}, {}, {}, RowTiling{{.rows={}, .cols={}, .warps={}, .resident={}, .splits={}, .loops={}, .unaligned={}}}, {}>", types,
      device_name_of(p.grad_x), device_name_of(p.weight), plan.rows, plan.cols, plan.warps, plan.resident, plan.split > 1, plan.loops, !p.aligned, p.adds);
  const KernelRef finder = plan.loops ? to.kernel(backward_header, "find_row_terms<{}, {}>", types, device_name_of(p.weight)) : KernelRef{};

  const std::int64_t across = plan.loops ? ceil_div(p.cols, plan.cols) : 1;
  const std::int64_t at_once = plan.resident * runtime::usable_multiprocessors(to.target(), plan.split) / plan.split;
  const std::int64_t parts = std::clamp<std::int64_t>(at_once / across, 1, ceil_div(p.rows, plan.rows));
  const auto partial_sums = [&](bool may_be_wanted) { return may_be_wanted ? to.scratch(p.number(), {parts, p.cols}) : absent(2); };
  const Tensor of_weight = partial_sums(p.kind != RowKind::softmax);
  const Tensor of_bias = partial_sums(p.kind == RowKind::layer_norm);
  const Tensor all_terms = to.scratch(p.number(), {plan.loops ? p.rows : 0, 4});
  const Tensor found = plan.loops ? Tensor(all_terms.data(), p.number(), {dims.extent(2), dims.extent(1), 4}) : absent(3);
  const Tensor& weight = given.weight == nullptr ? absent(1) : *given.weight;
  const double offset = given.weight == nullptr || given.zero_centered ? 1 : 0;
  to.for_each(dims.slices(), [&](std::int64_t i) {
    if (plan.loops) to.launch(finder, Tiles{p.rows}, {dims.rows(1, i), dims.rows(2, i), weight, offset, given.eps, found});
    to.launch(kernel, Tiles{parts * across, plan.split},
              {dims.rows(0, i), dims.rows(1, i), dims.rows(2, i), dims.rows(3, i), weight, offset, given.eps, found, parts,
               given.grad_weight == nullptr ? absent(2) : of_weight, given.grad_bias == nullptr ? absent(2) : of_bias, i > 0});
  });
  const auto add_up = [&](const Tensor& partial, const Tensor* gradient) {
    const Tensor none(placeholder(), p.weight, {0});
    enqueue_sums(to, {unsqueezed(partial, 0), unsqueezed(gradient == nullptr ? none : *gradient, 0)}, false);
  };
  if (p.kind != RowKind::softmax) add_up(of_weight, given.grad_weight);
  if (p.kind == RowKind::layer_norm) add_up(of_bias, given.grad_bias);
}

}  // namespace tilemint::ops
