// The plans and the launches.
#include "ops/rows_backward/backward.hpp"
#include "runtime/lowering.hpp"

namespace tilemint::ops {
namespace {

constexpr std::string_view backward_header = "rows/backward.cuh";

/// A thread has 255 registers: for this row and the next, the weight, and its sums. That leaves room for 8 warps on a
/// multiprocessor, but with fewer elements in each thread, the reductions would take most of the instructions.
std::int64_t most_elements(const RowBackwardProblem& p) {
  const std::size_t widest = size_of(std::min({p.dtype, p.grad_out, p.grad_x}));
  const std::int64_t usual = p.kind == RowKind::layer_norm || p.adds ? 32 : 40;
  return widest == 8 ? 8 : !p.aligned ? 16 : widest == 4 ? 24 : usual;
}

/// For so many columns in each block.
RowPlan tiled(const RowBackwardProblem& p, std::int64_t cols) {
  if (cols <= 256) {
    const auto width = static_cast<int>(std::max<std::int64_t>(next_power_of_two(cols), 32));
    return {{.rows = static_cast<int>(128 * std::min<std::int64_t>(most_elements(p), 16) / width),
             .cols = width,
             .warps = 4,
             .resident = 2}};
  }
  const std::int64_t warps = next_power_of_two(ceil_div(cols, 32 * most_elements(p)));
  const std::int64_t width = round_up(cols, 256 * warps);
  const std::int64_t at_once = most_elements(p) == 40 && width <= 32 * warps * 24 ? 12 : 8;
  return {{.cols = static_cast<int>(width),
           .warps = static_cast<int>(warps),
           .resident = static_cast<int>(at_once / warps)}};
}

RowPlan read_twice(const RowBackwardProblem& p) {
  RowPlan plan = tiled(p, 128 * most_elements(p));
  plan.loops = true;
  return plan;
}

}  // namespace

Plans<RowPlan> RowsBackward::plans(const RowBackwardProblem& p, const Target& target, Search search) {
  const std::int64_t most_blocks = runtime::uses_tma(target) ? std::min(runtime::max_cluster_size(target), 8) : 1;
  std::vector<RowPlan> held;
  for (const std::int64_t warps : {8, 4}) {
    const std::int64_t split = ceil_div(p.cols, 32 * warps * most_elements(p));
    if (split > most_blocks) continue;
    held.push_back(tiled(p, ceil_div(p.cols, split)));
    held.back().split = static_cast<int>(ceil_div(p.cols, held.back().cols));
  }
  return ruled_plans(search, held.empty() ? read_twice(p) : held.front(), read_twice(p), held);
}

void RowsBackward::enqueue(const RowPlan& plan, Launches& to) const {
  const RowBackwardProblem& p = problem;
  const std::string types = fmt::format("RowKind::{}, {}, {}", p.name().substr(0, p.name().rfind('_')),
                                        device_name_of(p.dtype), device_name_of(p.grad_out));
  const KernelRef kernel = to.kernel(backward_header,
                                     "rows_backward<{}, {}, {}, RowTiling{{.rows={}, .cols={}, .warps={}, "
                                     ".resident={}, .splits={}, .loops={}, .unaligned={}}}, {}>",
                                     types, device_name_of(p.grad_x), device_name_of(p.weight), plan.rows, plan.cols,
                                     plan.warps, plan.resident, plan.split > 1, plan.loops, !p.aligned, p.adds);
  const KernelRef finder =
      plan.loops ? to.kernel(backward_header, "find_row_terms<{}, {}>", types, device_name_of(p.weight)) : KernelRef{};

  const std::int64_t across = plan.loops ? ceil_div(p.cols, plan.cols) : 1;
  const std::int64_t at_once = plan.resident * runtime::usable_multiprocessors(to.target(), plan.split) / plan.split;
  const std::int64_t parts = std::clamp<std::int64_t>(at_once / across, 1, ceil_div(p.rows, plan.rows));
  const auto partial_sums = [&](bool may_be_wanted) {
    return may_be_wanted ? to.scratch(p.number(), {parts, p.cols}) : absent(2);
  };
  const Tensor of_weight = partial_sums(p.kind != RowKind::softmax);
  const Tensor of_bias = partial_sums(p.kind == RowKind::layer_norm);
  const Tensor all_terms = to.scratch(p.number(), {plan.loops ? p.rows : 0, 4});
  const Tensor found =
      plan.loops ? Tensor(all_terms.data(), p.number(), {dims.extent(2), dims.extent(1), 4}) : absent(3);
  const Tensor& weight = given.weight == nullptr ? absent(1) : *given.weight;
  const double offset = given.weight == nullptr || given.zero_centered ? 1 : 0;
  // LayerNorm's second reduction leaves no time for that, and short rows are too many requests.
  const bool prefetches = p.cols > 256 && (p.kind != RowKind::layer_norm || plan.warps == 1);
  to.for_each(dims.slices(), [&](std::int64_t i) {
    if (plan.loops)
      to.launch(finder, Tiles{p.rows}, {dims.rows(1, i), dims.rows(2, i), weight, offset, given.eps, found});
    to.launch(kernel, Tiles{parts * across, plan.split},
              {dims.rows(0, i), dims.rows(1, i), dims.rows(2, i), dims.rows(3, i), weight, offset, given.eps, found,
               parts, prefetches, given.grad_weight == nullptr ? absent(2) : of_weight,
               given.grad_bias == nullptr ? absent(2) : of_bias, i > 0});
  });
  if (p.kind == RowKind::softmax) return;
  const std::int64_t rows = std::clamp<std::int64_t>(next_power_of_two(128 * plan.resident), 128, 1024);
  const KernelRef adder = to.kernel(backward_header, "add_weight_gradients<{}, {}, {}>", device_name_of(p.number()),
                                    device_name_of(p.weight), rows);
  const auto or_none = [](const Tensor* gradient) { return gradient == nullptr ? absent(1) : *gradient; };
  const std::int64_t wanted = (given.grad_weight == nullptr ? 0 : 1) + (given.grad_bias == nullptr ? 0 : 1);
  if (wanted > 0)
    to.launch(adder, Tiles{wanted * ceil_div(p.cols, 8192 / rows)},
              {of_weight, of_bias, or_none(given.grad_weight), or_none(given.grad_bias)});
}

}  // namespace tilemint::ops
