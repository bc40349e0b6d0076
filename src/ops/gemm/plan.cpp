#include "base/text.hpp"
#include "dispatch/cuda_tile.hpp"
#include "ops/gemm/calibration.hpp"
#include "ops/gemm/emulation.hpp"
#include "runtime/lowering.hpp"

#include <algorithm>
#include <cmath>

namespace tilemint::ops {
namespace {

constexpr int max_parts = 64;

/// The portable lowering's largest tile leaves a thread next to no registers for anything but its main loop.
bool fills_registers(const GemmProblem& problem, const GemmPlan& plan) {
  const int words = (problem.epilogue.gated ? 2 : 1) * (problem.dtype == DType::f64 ? 2 : 1);
  return !plan.uses_tma && plan.tiling.m * plan.tiling.n * words > 128 * 128;
}

/// These are for each thread of a kernel with a loader. It has a quarter of the columns of those rows.
int rows_of_thread(const Tiling& tiling) {
  return tiling.m == 256 || (tiling.m == 128 && tiling.overlap == Overlap::ping_pong) ? 4 : 2;
}
int all_registers(const GemmProblem& problem, const Tiling& tiling) {
  // Each of the four schedulers has registers for 512 in every lane, and takes whole warps.
  const int warps = std::min(tiling.m, tiling.m == 192 ? 192 : 128) / 16 + (problem.gathers() ? 4 : 1);
  if (tiling.resident > 1)
    return std::min(512 / static_cast<int>(ceil_div(std::int64_t{tiling.resident} * warps, 4)) / 8 * 8, 232);
  if (tiling.m == 192) return 152;
  const bool has_busy_loader =
      problem.gathers() || problem.constant_weights || (problem.packing && problem.epilogue.gated);
  return has_busy_loader ? 224 : 232;
}

/// Less those for the fragments of mma.sync.
int register_limit(const GemmProblem& problem, const GemmPlan& plan) {
  return all_registers(problem, plan.tiling) - (plan.uses_wgmma ? 0 : 24);
}

/// Whether a ring has room for two stages. Hopper's configurations all do.
bool fits_shared_memory(const GemmProblem& problem, const Target& target, const Tiling& tiling) {
  const auto stage = (tiling.m + tiling.n) * tiling.k * static_cast<int>(size_of(problem.loaded_type()));
  return tiling.resident * (2 * stage + 4096) - 1024 <= target.shared_bytes;
}

/// Whether a thread has room for one promotion interval's product and two steps' scales beside its accumulator. The
/// tiling is the configuration's.
bool fits_promotion(const GemmProblem& problem, const GemmPlan& plan) {
  const Tiling& tiling = plan.tiling;
  if (problem.scaling != Scaling::none && tiling.k != 128) return false;
  if (!plan.uses_tma)
    return tiling.m * tiling.n <= (problem.scaling == Scaling::mx && !problem.epilogue.gated ? 64 * 64 : 128 * 128);
  const int rows = rows_of_thread(tiling);
  const int buffers = tiling.overlap == Overlap::double_buffer ? 2 : 1;
  const int piece = !plan.uses_wgmma                          ? rows / 2 * (tiling.n % 64 == 0 ? 64 : tiling.n)
                    : tiling.n > (tiling.m > 128 ? 128 : 192) ? tiling.n / 2
                                                              : tiling.n;
  if (tiling.m == 256 && tiling.n > 128 && problem.scaling != Scaling::none) return false;
  if (buffers == 2 && (tiling.k != 128 || problem.scaling == Scaling::mx)) return false;  // only one product a step
  const bool shares = problem.scaling == Scaling::blocks && !plan.swapped;
  const int alike = problem.epilogue.gated ? tiling.n / 2 : tiling.n;
  const int cols = shares ? tiling.n / std::min(alike & -alike, 128) : tiling.n / 4;
  // A scale takes a register, and about one more in the queue. Unpacking a word of mx takes two more.
  // A block of 64 rows has some registers beyond its limit, and the higher ones need that margin for mx.
  const int margin = tiling.m > 64 ? 16 : 12;
  const int scales =
      shares ? rows + cols : 4 * rows + (problem.scaling == Scaling::mx ? 4 * cols + margin : 2 * cols + 12);
  const int others = (problem.is_grouped() && !shares ? 24 : 20) + (tiling.resident > 1 ? 12 : 0) +
                     (problem.scaling == Scaling::none ? 0 : scales);
  return (piece % 16 == 0 || is_fp8(problem.dtype)) &&
         rows * tiling.n / 4 + buffers * piece / 2 + others <= register_limit(problem, plan);
}

/// Whether a thread has room for a second word of each accumulator. The tiling is the configuration's.
bool fits_long_sums(const GemmProblem& problem, const GemmPlan& plan) {
  const Tiling& tiling = plan.tiling;
  if (!plan.uses_tma) return tiling.m * tiling.n <= 64 * 64;
  return (tiling.m == 256 ? 2 : 1) * tiling.n + (plan.uses_wgmma ? 64 : 88) <= register_limit(problem, plan);
}

/// A configuration's depth is for 4 bits. A thread holds a step's words and scales, and two slices of fragments.
bool adapt_weight_only(const GemmProblem& problem, const Target& target, GemmPlan& plan) {
  Tiling& tiling = plan.tiling;
  const kernels::Coding coding = problem.packing.coding();
  const auto group = static_cast<int>(std::min<std::int64_t>(problem.packing.group(), 1024));
  // Each group of integers takes a few registers for its factors.
  const int most_groups = coding.entry_bytes() == 1 ? 8 : 4;
  tiling.k = std::clamp(tiling.k * 4 / coding.bits(), 64, most_groups * group);
  const int products = problem.epilogue.gated ? 2 : 1;
  const int blocks = products * rows_of_thread(tiling) / 2;
  const int groups = std::max(tiling.k / group, 1);
  const int registers = blocks * (tiling.n / 2 + 32 + tiling.k / coding.in_word() / 2 + 2 * groups + coding.bits()) +
                        16 * (blocks - 1) + (problem.is_grouped() ? 20 : 12);
  const double stage = tiling.k * (2 * tiling.n + products * tiling.m * coding.bits() / 8.0) + products * 4096;
  return plan.swapped && (tiling.cluster() == 1 || !problem.gathers()) &&
         (plan.uses_tma ? registers <= register_limit(problem, plan) : products * tiling.n <= 128) &&
         2 * stage + 4096 + (plan.uses_wgmma ? 128 * tiling.m : 0) <=
             static_cast<double>(target.shared_bytes) / tiling.resident &&
         columns_at_once(problem, plan) > 0;
}

/// Turns a configuration's tiling into one for this problem's types. False if it cannot serve.
bool adapt(const GemmProblem& problem, const Target& target, GemmPlan& plan) {
  if (problem.packing) return adapt_weight_only(problem, target, plan);
  Tiling& tiling = plan.tiling;
  if (problem.is_routed() && (plan.swapped || tiling.cluster_n > 1)) return false;
  if (problem.has_out_scales() && (plan.swapped || tiling.n != (problem.epilogue.gated ? 256 : 128))) return false;
  const int element_bytes = static_cast<int>(size_of(problem.loaded_type()));
  tiling.k = tiling.k * 2 / element_bytes;
  if (problem.promotes() && !plan.uses_wgmma) tiling.k = 128;
  if (!plan.uses_wgmma && !fits_shared_memory(problem, target, tiling)) return false;
  if (tiling.k > 256 || (problem.promotes() && !fits_promotion(problem, plan))) return false;
  if (problem.has_long_sums() && !fits_long_sums(problem, plan)) return false;
  // Where a warpgroup waits for each product, another must be multiplying the same tile.
  const bool waits = problem.promotes() || transposes_left(problem, plan);
  if (tiling.overlap == Overlap::ping_pong && (waits || problem.has_long_sums())) return false;
  if (tiling.overlap == Overlap::double_buffer && !problem.promotes()) return false;
  const bool right_along_k = plan.swapped ? !route_of(problem, plan, problem.a, false).column_major
                                          : route_of(problem, plan, problem.b, true).column_major;
  if (problem.epilogue.gated) {
    tiling.n /= 2;
    // The two right tiles must make one wide tile in shared memory.
    const bool joins = right_along_k ? tiling.k * element_bytes <= 128 : tiling.n * element_bytes % 128 == 0;
    if (plan.swapped || tiling.n % 16 != 0 || !(joins || problem.interleaved)) return false;
  }
  // Across k, a width that is not whole panels of 128 bytes is copied in narrow, slow pieces.
  const int width = tiling.n * (problem.interleaved ? 2 : 1);
  if (!right_along_k && width > 32 && width * element_bytes % 128 != 0) return false;
  if (right_along_k && tiling.n % (8 * tiling.cluster_m) != 0) return false;
  return columns_at_once(problem, plan) > 0;
}

/// Whether the threads have room for two steps of a beside the accumulator. With many rows, the norm's own kernel costs
/// less than the slower main loop.
bool fits_norm(const GemmProblem& problem, const GemmPlan& plan) {
  const Tiling& tiling = plan.tiling;
  const int accumulators = tiling.n / 2 * (problem.epilogue.gated ? 2 : 1);
  return can_fuse_norm(problem) && problem.batch * problem.m <= 256 && plan.uses_tma && !plan.swapped &&
         tiling.overlap == Overlap::none && tiling.m <= 128 && tiling.k <= 128 &&
         accumulators + tiling.k / 2 + 64 <= register_limit(problem, plan);
}

/// Calls `visit` with each split-K that could shorten the product.
template <class Visit>
void each_split_k(const GemmProblem& problem, const Target& target, GemmPlan plan, Visit visit) {
  visit(plan);
  const std::int64_t tiles = grid_of(problem, plan).tiles;
  const std::int64_t slots = std::int64_t{target.sm_count} * plan.tiling.resident;
  const std::int64_t steps = ceil_div(problem.k, plan.tiling.k);
  if (problem.batch_invariant || tiles > 2 * slots) return;

  const bool has_parts = !problem.epilogue.gated && !problem.is_grouped() && !problem.packing &&
                         !problem.has_out_scales() && !fills_registers(problem, plan);
  // Beside FMAs the partial sums cost little, so more parts than fill one wave can even out the last.
  if (has_parts && problem.dtype == DType::f32 && !problem.tf32) {
    for (const int parts : {2, 3, 4, 6}) {
      plan.parts = parts;
      if (tiles * parts > slots && tiles * parts <= 5 * slots && steps >= 8 * parts) visit(plan);
    }
  }

  const int widest = runtime::max_cluster_size(target);
  const bool splits = plan.uses_tma && (plan.uses_wgmma || plan.tiling.m < 256) && plan.tiling.cluster() == 1 &&
                      plan.tiling.overlap != Overlap::ping_pong &&
                      (!problem.packing || kernels::can_split_weight_only(plan.tiling, problem.epilogue.gated ? 2 : 1));
  for (const int split : {1, 2, 3, 4, 6, 8}) {
    if (split > 1 && (!splits || split > widest || 2 * split > steps || tiles * split > 4 * slots)) break;
    plan.split = split;
    plan.parts = 1;
    if (split > 1 && !problem.has_long_sums()) visit(plan);  // a cluster adds its accumulators in 32 bits
    plan.parts = static_cast<int>(std::min<std::int64_t>({slots / (tiles * split), steps / (4 * split), max_parts}));
    if (plan.parts <= 1 || split > 2 || !has_parts) continue;
    if (!problem.has_long_sums() || ceil_div(steps, plan.parts) * plan.tiling.k <= max_k_in_i32) visit(plan);
  }
}

/// The best plan for a medium size. Where plans differ in what they repack, a fallback may not repack more than the
/// default plan of any size, so there is one for each least set of operands.
Plans<GemmPlan> general_plans(const GemmProblem& problem, const Target& target) {
  GemmProblem medium = problem;
  medium.m = medium.n = 2048;
  medium.k = problem.has_long_sums() ? max_k_in_i32 + 1 : 2048;
  medium.batch = medium.a_batch = medium.b_batch = 1;
  medium.batch_invariant = true;
  const auto repacked = [&](const Estimated<GemmPlan>& one) {
    return (route_of(medium, one.plan, medium.a, false).repacked ? 1U : 0U) |
           (route_of(medium, one.plan, medium.b, true).repacked ? 2U : 0U);
  };
  Plans<GemmPlan> all = Gemm::plans(medium, target, {});
  std::ranges::stable_sort(all, {}, [&](const auto& one) { return std::pair(repacked(one), one.microseconds); });
  Plans<GemmPlan> general;
  for (const auto& one : all) {
    if (std::ranges::all_of(general, [&](const auto& kept) { return (repacked(kept) & ~repacked(one)) != 0; }))
      general.push_back(one);
  }
  return general;
}

}  // namespace

std::int64_t grouped_tiles(const GemmProblem& problem, std::int64_t side) {
  // A group's size is near normal: rows are routed at random. With a skewed routing, no side fits better than another.
  // What is in doubt is whether it passes the nearest multiple of the side.
  const auto groups = static_cast<double>(problem.batch);
  const double mean = static_cast<double>(problem.m) / groups;
  const double nearest = std::max(std::round(mean / static_cast<double>(side)), 1.0);
  const double excess = nearest * static_cast<double>(side) + 0.5 - mean;
  const double passes = std::erfc(excess / std::sqrt(2 * mean)) / 2;
  return filled_groups(problem) + std::llround(groups * (nearest - 1 + passes));
}

TileGrid grid_of(const GemmProblem& problem, const GemmPlan& plan) {
  const std::int64_t rows = plan.swapped ? problem.n : problem.m;
  const std::int64_t cols = plan.swapped ? problem.m : problem.n;
  const auto count = [&](std::int64_t extent, int side, int cluster, bool has_groups) {
    return has_groups ? cluster * grouped_tiles(problem, std::int64_t{side} * cluster)
                      : round_up(ceil_div(extent, side), cluster);
  };
  const std::int64_t down = count(rows, plan.tiling.m, plan.tiling.cluster_m, problem.is_grouped() && !plan.swapped);
  const std::int64_t across = count(cols, plan.tiling.n, plan.tiling.cluster_n, problem.is_grouped() && plan.swapped);
  return {rows, cols, down, across, down * across * problem.out_batch() * plan.parts};
}

int columns_at_once(const GemmProblem& problem, const GemmPlan& plan) {
  constexpr int most = 64;
  constexpr int for_addresses = 56;
  constexpr int for_addresses_of_vectors = 28;
  const Tiling& tiling = plan.tiling;
  if (problem.epilogue.is_plain()) return most;
  if (!plan.uses_tma && (problem.packing || problem.has_out_scales())) return 16;
  const bool is_heavy = problem.epilogue.gated || problem.epilogue.count(Spread::matrix) > 0;
  if (!plan.uses_tma) return is_heavy && (fills_registers(problem, plan) || tiling.m == 256) ? 0 : most;
  const int rows = rows_of_thread(tiling);
  const int accumulators = rows * tiling.n / 4 * (problem.epilogue.gated ? 2 : 1);
  int for_16_columns = 4;
  for (std::size_t index = 0; index < term::count; ++index) {
    const Operand& term = problem.epilogue[index];
    const int words = term.is_tensor() && size_of(term.dtype) == 8 ? 2 : 1;
    if (term.spread == Spread::matrix) for_16_columns += 4 * rows * words;
    if (term.spread == (plan.swapped ? Spread::column : Spread::row)) for_16_columns += 4 * words;
  }
  const int spare = register_limit(problem, plan) - accumulators;
  const int columns = std::min((spare - for_addresses) / for_16_columns * 16, most);
  const bool is_light = !is_heavy && !problem.has_user_code() && tiling.overlap == Overlap::ping_pong;
  const bool has_room =
      (tiling.m == 64 && tiling.n <= 128) || (is_light && spare >= for_addresses_of_vectors + for_16_columns);
  return std::max(columns, has_room ? 16 : 0);
}

Route route_of(const GemmProblem& problem, const GemmPlan& plan, OperandLayout layout, bool is_right) {
  if (has_separate_norm(problem, plan) && !is_right) layout = {};  // as the norm's kernel leaves it
  // The tensor cores can transpose only 16-bit elements, though a kernel's left operand of tf32 can go through
  // registers. TMA cannot start a group within a column.
  const bool can_use_registers = is_right == plan.swapped && layout.aligned && !fills_registers(problem, plan);
  const bool is_k_major = (problem.tf32 && !can_use_registers) || size_of(problem.dtype) == 1 || problem.packing ||
                          (problem.is_grouped() && !is_right);
  const bool column_major = is_k_major ? is_right : layout.column_major;
  const bool crosswise = column_major != layout.column_major;
  return {column_major, problem.k > 0 && (!layout.aligned || crosswise || problem.dequantized), crosswise};
}

bool transposes_left(const GemmProblem& problem, const GemmPlan& plan) {
  return problem.dtype == DType::f32 &&
         route_of(problem, plan, plan.swapped ? problem.b : problem.a, plan.swapped).column_major != plan.swapped;
}

Plans<GemmPlan> gemm_plans(const GemmProblem& problem, const Target& target, std::span<const TileConfig> configs) {
  const Rates& rates = calibration_of(main_loop_of(problem, target)).rates;
  Plans<GemmPlan> plans;
  const auto visit = [&](const GemmPlan& plan) {
    plans.push_back({plan, estimate_microseconds(problem, plan, target, rates)});
  };
  for (const TileConfig& item : configs) {
    if (item.tiling.cluster() > runtime::max_cluster_size(target)) continue;
    for (const bool swapped : {false, true}) {
      GemmPlan plan{.tiling = item.tiling,
                    .uses_tma = runtime::uses_tma(target) && !problem.is_portable(),
                    .uses_wgmma = runtime::uses_wgmma(target) && !problem.is_portable(),
                    .swapped = swapped,
                    .step_factor = item.step_factor,
                    .extra_time = item.extra_time};
      // A column-major output is the mirror image of a row-major one.
      const bool mirrored =
          problem.c.column_major && !problem.epilogue.gated && !problem.packing && !problem.has_out_scales();
      const bool allowed = (item.use & (swapped != mirrored ? TileConfig::swapped : TileConfig::plain)) != 0;
      if (!allowed || !adapt(problem, target, plan)) continue;
      const auto is_same = [&](const Estimated<GemmPlan>& one) { return one.plan.tiling == plan.tiling; };
      // Short groups cut the steps of several configurations to one depth.
      if (!problem.packing || std::ranges::none_of(plans, is_same)) each_split_k(problem, target, plan, visit);
      plan.fuses_norm = true;
      if (fits_norm(problem, plan)) visit(plan);
    }
  }
  return plans;
}

Plans<GemmPlan> Gemm::plans(const GemmProblem& problem, const Target& target, Search search) {
  if (problem.is_emulated())
    return Plans<GemmPlan>(search.kind == Search::usual ? 1 : 0, {plan_with_emulation(problem, target)});
  if (search.kind == Search::general) return general_plans(problem, target);
  Plans<GemmPlan> plans =
      gemm_plans(problem, target, (search.kind == Search::usual ? tile_configs : wide_tile_configs)(problem, target));
  if (plans.empty()) fail(Status::internal, "no tiling serves {} on {}", line_of(problem), target.name());
  for (const auto& skinny : skinny_plans(problem, target)) plans.push_back(skinny);
  plans = with_cuda_tile(std::move(plans), cuda_tile_plans(problem, target, search));
  if (const auto pieces = split(search.name, "=x"); pieces.size() > 2)  // naming them all would take a millisecond
    std::erase_if(plans, [cols = parse_integer(pieces[2])](const auto& one) { return one.plan.tiling.n != cols; });
  return plans;
}

std::string GemmPlan::name() const {
  const Tiling& t = tiling;
  if (cuda_tile) return fmt::format("tile={}x{}x{} cuda_tile", t.m, t.n, t.k);
  return fmt::format("tile={}x{}x{} cluster={}x{} resident={} swapped={:d} split={} parts={}{}{}{}", t.m, t.n, t.k,
                     t.cluster_m, t.cluster_n, t.resident, swapped, split, parts,
                     t.overlap == Overlap::none ? "" : fmt::format(" overlap={}", name_of(t.overlap)),
                     fuses_norm ? " norm=fused" : "", emulates ? " emulated" : "");
}

std::string_view name_of(Overlap overlap) {
  return std::array{"none", "ping_pong", "double_buffer"}.at(static_cast<std::size_t>(overlap));
}

}  // namespace tilemint::ops
