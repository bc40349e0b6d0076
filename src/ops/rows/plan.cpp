// Chooses the tile of a row kernel. A row waits in registers between its reading and its writing, so a plan is good if
// its tiles have few idle elements, and several blocks share a multiprocessor to take turns at the memory.
#include <algorithm>
#include <cmath>

#include "ops/rows/rows.hpp"
#include "runtime/lowering.hpp"

namespace tilemint::ops {
namespace {

/// What a block's threads each hold, and the registers that they may use for it.
struct Budget {
  int elements;
  int registers;
};

/// A thread spends some 300 instructions on its addresses and its row's totals, so 16-bit rows need many elements each.
Budget usual_budget(const RowProblem& p) {
  const DType widest = std::min({p.dtype, p.out, p.weight});
  if (widest == DType::f64) return {16, 128};
  const bool is_light = size_of(p.dtype) == 2 && !p.adds;
  if (p.kind == RowKind::softmax) return is_light ? Budget{64, 96} : Budget{32, 64};
  const bool holds_wide_weights = p.kind == RowKind::layer_norm && size_of(p.weight) > 2;
  if (p.aligned) return is_light && !holds_wide_weights ? Budget{64, 128} : Budget{32, 80};
  // Shifting the weights into place takes registers, and blocks of more than four warps wait longer for one another.
  if (!is_light || size_of(p.weight) > 2) return {32, 128};
  if (p.kind == RowKind::rms_norm) return {32, 64};
  return p.cols > 32768 ? Budget{64, 128} : Budget{32, 80};
}

/// Powers of two, and from 768 on the widths halfway between them.
int width_for(std::int64_t cols) {
  const int power = std::max(next_power_of_two(static_cast<int>(cols)), 4);
  return power >= 1024 && cols <= power / 4 * 3 ? power / 4 * 3 : power;
}

/// A tile of one row starts at the aligned address before it.
std::int64_t reach_of(const RowProblem& p) {
  return p.cols + (p.aligned ? 0 : 16 / static_cast<std::int64_t>(size_of(p.out)) - 1);
}

/// A thread has at most four rows, since each takes registers for its address and its totals.
int most_rows(const RowProblem& p, int width) {
  const int runs = width * static_cast<int>(size_of(p.narrowest())) / 16;
  return 4 * 4 * 32 / std::min(next_power_of_two(std::max(runs, 1)), 32);
}

RowPlan tiled(const RowProblem& p, int width, Budget budget) {
  const int warp_elements = 32 * budget.elements;
  const int across = next_power_of_two(static_cast<int>(ceil_div(width, warp_elements)));
  RowPlan plan{{.cols = width, .warps = across}};
  if (across < 4 && (p.aligned || width <= 512)) {
    plan.warps = 4;
    plan.rows = std::min(4 * warp_elements / next_power_of_two(width), most_rows(p, width));
  }
  plan.resident = std::clamp(2048 / (plan.warps * budget.registers), 1, 16);
  return plan;
}

/// Null if the row does not fit so many blocks.
std::optional<RowPlan> held(const RowProblem& p, int blocks, Budget budget) {
  const std::int64_t reach = p.cols <= 512 && blocks == 1 ? p.cols : reach_of(p);
  const int most_warps = std::min(2048 / budget.registers, 32);
  if (ceil_div(reach, blocks) > std::int64_t{32} * most_warps * budget.elements) return std::nullopt;
  RowPlan plan = tiled(p, width_for(ceil_div(reach, blocks)), budget);
  plan.split = static_cast<int>(ceil_div(reach, plan.cols));
  if (plan.rows == 1 && reach < reach_of(p)) return std::nullopt;
  return plan;
}

int most_blocks(const Target& target) { return runtime::uses_tma(target) ? runtime::max_cluster_size(target) : 1; }

/// Only on a GPU with all its multiprocessors is a GPC sure to have room for the cluster size that is not portable.
int most_blocks_of_row(const Target& target) {
  const int portable = most_blocks(target);
  return portable == tile::abi::max_split && target.sm_count >= 132 && target.capability < 110
             ? tile::abi::max_row_split
             : portable;
}

/// Reads the row twice, with a block for each `share` of it, up to a whole cluster.
RowPlan looping(const RowProblem& p, const Target& target, Budget budget, std::int64_t share) {
  RowPlan plan = tiled(p, 256 * budget.elements, budget);
  plan.loops = true;
  plan.split = static_cast<int>(std::min<std::int64_t>(ceil_div(reach_of(p), share), most_blocks(target)));
  return plan;
}

/// Null if no blocks hold the row. Of the ways that leave the fewest elements idle, the one with the smallest blocks.
std::optional<RowPlan> best_held(const RowProblem& p, const Target& target) {
  const Budget budget = usual_budget(p);
  const std::int64_t least_share = budget.elements > 16 && (p.aligned || p.kind == RowKind::softmax) ? 8192 : 4096;
  std::optional<RowPlan> best;
  for (int blocks = 1; blocks <= most_blocks(target); ++blocks) {
    const std::optional<RowPlan> plan = held(p, blocks, budget);
    if (!plan || (blocks > 1 && (plan->cols < least_share || reach_of(p) <= 2 * least_share))) continue;
    const auto is_wide = [&](const RowPlan& one) { return one.cols > 2 * least_share; };
    if (!best ||
        std::pair(is_wide(*plan), plan->cols * plan->split) <= std::pair(is_wide(*best), best->cols * best->split))
      best = plan;
  }
  return best;
}

/// Whether all tensors have one element size, of 2 or 4 bytes, and there is no residual.
bool is_plain(const RowProblem& p) {
  const std::size_t size = size_of(p.dtype);
  return !p.adds && size <= 4 && size_of(p.out) == size && size_of(p.weight) == size;
}

/// The plans whose blocks take several rows in turn, from the narrowest tile. Each thread holds the next row's share
/// and the weights as well as its own, so there are none for wider weights or a residual.
std::vector<RowPlan> repeating(const RowProblem& p, const Target& target) {
  struct Size {
    int bytes;
    int warps;
    int resident;
  };
  static constexpr Size sizes[] = {{1536, 1, 16}, {2048, 1, 16}, {2560, 1, 12},  {3072, 1, 12}, {4096, 2, 8},
                                   {5120, 2, 8},  {6144, 2, 6},  {8192, 4, 4},   {10240, 4, 4}, {12288, 4, 3},
                                   {16384, 8, 2}, {20480, 8, 2}, {32768, 16, 1}, {40960, 16, 1}};
  const std::size_t size = size_of(p.dtype);
  std::vector<RowPlan> plans;
  if (p.cols <= 512 || !is_plain(p)) return plans;
  for (const auto [bytes, warps, resident] : sizes) {
    const int cols = bytes / static_cast<int>(size);
    const std::int64_t split = ceil_div(reach_of(p), cols);
    // In a cluster, each block spends so much on the exchange that it needs 80 bytes a thread, if it can have them.
    if (split > most_blocks_of_row(target) || (split > 1 && warps < 16 && (warps == 1 || bytes != 80 * 32 * warps)))
      continue;
    // A softmax has registers to spare for more warps, where others hold 96 bytes a thread.
    const bool doubles = p.kind == RowKind::softmax && warps > 1 && bytes == 96 * 32 * warps;
    plans.push_back({{.cols = cols, .warps = doubles ? 2 * warps : warps, .resident = resident, .repeats = true},
                     static_cast<int>(split)});
    if (split == 1) break;
  }
  return plans;
}

/// Plans in finer widths than held() has, for plain rows. The blocks of a large cluster wait long for one another, so
/// they get no register to spare, and more of them fit.
std::vector<RowPlan> closely_held(const RowProblem& p, const Target& target) {
  const bool is_half = size_of(p.dtype) == 2;
  const bool is_layer_norm = p.kind == RowKind::layer_norm;
  std::vector<RowPlan> plans;
  if (p.cols <= 1024 || !is_plain(p) || (!p.aligned && (p.kind != RowKind::softmax || !is_half))) return plans;
  for (const int warps : {1, 2, 4, 8, 16}) {
    for (const int vectors : {5, 6, 7, 8, 10}) {
      const int elements = vectors * (is_half ? 8 : 4);
      const int cols = 32 * warps * elements;
      const auto split = ceil_div(reach_of(p), cols);
      if (split > most_blocks_of_row(target) || (split > 1 && warps < 4)) continue;
      // The lengths of a softmax vary more than a model's hidden size, and each width is a kernel.
      const bool is_usual = split == 1 ? vectors % 2 == 0 : p.cols > 16384 && (vectors > 5 || !is_half);
      if (p.kind == RowKind::softmax && !is_usual) continue;
      if (vectors == 10 && (split == 1 || (is_half && warps > (is_layer_norm ? 8 : 4)))) continue;
      const bool is_tight = is_half && !is_layer_norm && (!p.aligned || split > (vectors == 8 ? 8 : 1));
      const auto registers =
          round_up(is_tight ? elements + (p.aligned ? 16 : 20) : std::min(elements * 5 / 4 + 36, 128), 8);
      const int resident = std::min(2048 / (warps * static_cast<int>(registers)), 16);
      plans.push_back({{.cols = cols, .warps = warps, .resident = resident}, static_cast<int>(split)});
    }
  }
  return plans;
}

/// A plan's time over the ideal, roughly, as measured on an H200.
double slowness(const RowProblem& p, const RowPlan& plan) {
  const int places = 16 * plan.resident;  // in a GPC, which takes only whole clusters
  const double crowding = std::sqrt(places / static_cast<double>(places - places % plan.split));
  const double padding = static_cast<double>(plan.cols) * plan.split / static_cast<double>(p.cols);
  const double for_size = plan.warps <= 4 ? 0 : plan.warps == 8 ? 0.02 : size_of(p.dtype) == 2 ? 0.12 : 0.04;
  const bool waits_for_weights = p.kind == RowKind::layer_norm && !plan.repeats && (plan.split > 1 || plan.warps == 1);
  const double for_weights = !waits_for_weights ? 0 : plan.split > tile::abi::max_split ? 0.2 : 0.1;
  return crowding * padding * (1 + for_size + for_weights + 0.002 * plan.split);
}

RowPlan general_plan(const RowProblem& p, const Target& target) {
  const int elements = std::min(usual_budget(p).elements / 2, 16);
  return looping(p, target, {elements, 128}, std::int64_t{256} * elements);
}

RowPlan usual_plan(const RowProblem& p, const Target& target) {
  // Unaligned rows gain from repeating, since each would shift its weights and wait for its edges. A softmax has no
  // weights, and its larger blocks do as well on long rows. A 16-bit layer_norm waits for its weight and bias in every
  // row, so it gains too, if each block gets enough rows.
  std::vector<RowPlan> plans;
  if (!p.aligned && (p.kind != RowKind::softmax || reach_of(p) <= 20480)) plans = repeating(p, target);
  if (p.aligned && p.kind == RowKind::layer_norm && size_of(p.dtype) == 2 && p.cols > 1024) {
    plans = repeating(p, target);
    std::erase_if(plans, [&](const RowPlan& one) { return p.rows < 12 * one.resident * target.sm_count / one.split; });
  }
  if (p.aligned || plans.empty()) {
    const std::vector<RowPlan> others = closely_held(p, target);
    plans.insert(plans.begin(), others.begin(), others.end());
  }
  if (!plans.empty()) return std::ranges::min(plans, {}, [&](const RowPlan& one) { return slowness(p, one); });
  return best_held(p, target).value_or(general_plan(p, target));
}

std::vector<RowPlan> search_space(const RowProblem& p, const Target& target) {
  std::vector<RowPlan> plans{usual_plan(p, target), general_plan(p, target)};
  const auto add = [&](const RowPlan& plan) {
    if (plan.warps <= 32 && std::ranges::count(plans, plan) == 0) plans.push_back(plan);
  };
  for (const Budget budget : {Budget{16, 40}, {16, 64}, {32, 64}, {32, 80}, {32, 128}, {64, 128}, {64, 168}}) {
    const Budget scaled{budget.elements * usual_budget(p).elements / 32, budget.registers};
    for (int blocks = 1; blocks <= most_blocks(target) && (blocks == 1 || p.cols > 2048 * blocks); ++blocks) {
      if (const auto plan = held(p, blocks, scaled)) add(*plan);
    }
  }
  if (const auto plan = best_held(p, target)) add(*plan);
  std::ranges::for_each(repeating(p, target), add);
  for (const RowPlan& plan : closely_held(p, target)) {
    if (slowness(p, plan) < 1.4) add(plan);
  }
  // A second reading from L2 may cost less than a cluster's wait for its totals.
  for (const Budget budget : {Budget{16, 48}, {16, 64}, {32, 80}, {32, 128}}) {
    const Budget scaled{std::max(budget.elements * usual_budget(p).elements / 64, 8), budget.registers};
    for (const int share : {16384, 32768, 65536}) {
      if (p.cols > 16384) add(looping(p, target, scaled, share));
    }
  }
  if (plans[0] == plans[1]) plans.erase(plans.begin());
  return plans;
}

double estimate(const RowProblem& p, const RowPlan& plan, const Target& target) {
  const auto covered = static_cast<double>(round_up(p.cols, std::int64_t{plan.cols} * plan.split));
  const double bytes = static_cast<double>(p.rows) * covered *
                       static_cast<double>(size_of(p.dtype) * (plan.loops ? 2 : 1) + size_of(p.out));
  return 2 + bytes / (32e3 * runtime::relative_bandwidth(target) * target.sm_count) * (1 + 0.01 * plan.split);
}

}  // namespace

Plans<RowPlan> Rows::plans(const RowProblem& p, const Target& target, Search search) {
  if (p.quantizes()) {  // a tile's rows are the blocks of 128 of one row
    const auto blocks = std::clamp<std::int64_t>(next_power_of_two(ceil_div(p.cols, 128)), 4, 128);
    return ruled_plans<RowPlan>(search, {{.rows = static_cast<int>(blocks), .cols = 128}}, {{.rows = 32, .cols = 128}});
  }
  if (search.kind != Search::wide) return ruled_plans(search, usual_plan(p, target), general_plan(p, target));
  Plans<RowPlan> plans;
  for (const RowPlan& plan : search_space(p, target)) plans.push_back({plan, estimate(p, plan, target)});
  return plans;
}

std::string RowPlan::name() const {
  return fmt::format("tile={}x{} warps={} resident={} loops={:d} split={}{}", rows, cols, warps, resident, loops, split,
                     repeats ? " repeats=1" : "");
}

}  // namespace tilemint::ops
