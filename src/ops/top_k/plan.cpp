#include <bit>
#include <cmath>

#include "ops/top_k/top_k.hpp"

namespace tilemint::ops {
namespace {

/// The number of samples among a row's first j is near a Poisson variable of mean j / spacing. These margins put the
/// chance that the threshold lets fewer than k pass, or more than the capacity, under one in a million.
std::optional<TopKPlan> filtered_plan(const TopKProblem& p) {
  if (p.cols < 16384) return std::nullopt;
  TopKPlan plan{TopKPlan::filtered};
  // One block reads the samples and one what passes, so both are near the root of the length. In a very long row that
  // is too slow, and a presampling kernel takes as many samples as cost 2% of the row's traffic.
  const std::int64_t balanced = std::int64_t{1} << (std::bit_width(static_cast<std::uint64_t>(p.cols)) - 3) / 2;
  plan.spacing = std::min<std::int64_t>(balanced, 1024);
  plan.presamples = plan.spacing < balanced;
  plan.sample_threads = p.cols / plan.spacing > 2048 || p.k > 8 * plan.spacing ? 1024 : 256;
  const double mean = static_cast<double>(p.k) / static_cast<double>(plan.spacing);
  const double wanted = std::min(std::ceil(mean + 5 * std::sqrt(mean) + 5), static_cast<double>(p.k));
  plan.place = static_cast<std::int64_t>(wanted) - 1;
  // A thread offers only its best sample, so the threshold lies somewhat further down among all of them.
  const double threads = std::min<double>(
      plan.sample_threads, static_cast<double>(p.cols / plan.spacing));  // NOLINT(bugprone-integer-division)
  if (wanted > threads / 4) return std::nullopt;
  const double passed = -threads * std::log1p(-wanted / threads);
  plan.capacity = static_cast<std::int64_t>(passed + 6 * std::sqrt(passed) + 12) * plan.spacing;
  return plan.capacity > p.cols / 4 ? std::nullopt : std::optional(plan);
}

/// Many unsorted results of a short row are found sooner than they are sorted. Their order then depends on
/// the plan, so there is only one.
bool skips_sorting(const TopKProblem& p) { return !p.sorted && p.k > 256 && p.cols < 16384 && p.rows <= INT32_MAX; }

TopKPlan whole_row_plan(const TopKProblem& p, int threads) {
  const int most_items = size_of(p.dtype) == 8 ? 16 : 32;
  if (p.cols > std::int64_t{threads} * most_items || p.rows > INT32_MAX) return {.threads = threads};
  const int items = std::max(static_cast<int>(std::bit_ceil(static_cast<unsigned>(ceil_div(p.cols, threads)))), 8);
  return {.algorithm = TopKPlan::held, .threads = threads, .items = items};
}

/// In microseconds, as fitted on an H200. A block's selection takes as long as its latency, or as its turn among all
/// the rows of its multiprocessor.
double estimate(const TopKProblem& p, const TopKPlan& plan, const Target& target) {
  struct Cost {
    double fixed;
    double for_key;
    double for_result;
  };
  // For 32, 256 and 1024 threads that read their keys from memory, and then for those that hold them.
  static constexpr Cost latencies[] = {{5.5, 0.0036, 0.094}, {4.4, 0.00054, 0.0043}, {0.73, 2.2e-05, 0.001},
                                       {2.6, 0.0029, 0.036}, {2.9, 0.00033, 0.0036}, {3, 1.8e-05, 0.00076}};
  static constexpr Cost turns[] = {{0.051, 0.00032, 0.0061}, {0.25, 0.00033, 0.0067}, {6.2, 0.00027, 0.0049},
                                   {0.13, 0.00023, 0.0042},  {0.82, 0.00025, 0.0047}, {3.7, 0.00028, 0.003}};
  const bool filters = plan.algorithm == TopKPlan::filtered;
  const auto real = [](std::int64_t value) { return static_cast<double>(value); };
  const double keys = real(filters ? (plan.place + 1) * plan.spacing : p.cols);
  const auto time_of = [&](const Cost* by_size) {
    const Cost& cost = by_size[(plan.algorithm == TopKPlan::held ? 3 : 0) + (plan.threads == 32    ? 0
                                                                             : plan.threads == 256 ? 1
                                                                                                   : 2)];
    return cost.fixed + cost.for_key * keys + cost.for_result * real(p.k);
  };
  const double for_element = p.aligned ? 0.00025 : 0.00041;
  const double filtering = 8.3 + real(p.rows) / target.sm_count * (1.7 + for_element * real(p.cols));
  return 1.2 + std::hypot(time_of(latencies), real(ceil_div(p.rows, target.sm_count)) * time_of(turns)) +
         (filters ? filtering : 0);
}

}  // namespace

Plans<TopKPlan> TopK::plans(const TopKProblem& p, const Target& target, Search search) {
  if (p.k > (32 << 10) / p.key_bytes()) {
    const std::int64_t wanted = std::max(ceil_div(8 * target.sm_count, p.rows), p.cols >> 30);
    const TopKPlan plan{.algorithm = TopKPlan::grid_select,
                        .pieces = std::clamp<std::int64_t>(wanted, 1, ceil_div(p.cols, 4096))};
    return ruled_plans(search, plan, plan);
  }
  if (skips_sorting(p)) {
    const bool is_small = p.k <= 1024 && whole_row_plan(p, 256).algorithm == TopKPlan::held;
    TopKPlan plan = whole_row_plan(p, is_small ? 256 : 1024);
    plan.sorts = false;
    return ruled_plans(search, plan, search.kind == Search::wide ? plan : TopKPlan{.threads = 1024});
  }
  const std::optional<TopKPlan> filtered = filtered_plan(p);
  std::vector<TopKPlan> all;
  for (const int threads : {32, 256, 1024}) {
    if (threads < 1024 && p.k > 4 * threads) continue;
    if (filtered) all.emplace_back(*filtered).threads = threads;
    if (!filtered || threads > 32) all.push_back(whole_row_plan(p, threads));
  }
  const TopKPlan usual = std::ranges::min(all, {}, [&](const TopKPlan& plan) { return estimate(p, plan, target); });
  const TopKPlan general = search.kind == Search::wide ? whole_row_plan(p, 1024) : TopKPlan{.threads = 1024};
  return ruled_plans(search, usual, general, all);
}

}  // namespace tilemint::ops
