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

}  // namespace

Plans<TopKPlan> TopK::plans(const TopKProblem& p, const Target& target, Search search) {
  if (p.k > (32 << 10) / p.key_bytes()) {
    const std::int64_t wanted = std::max(ceil_div(8 * target.sm_count, p.rows), p.cols >> 30);
    const TopKPlan plan{.algorithm = TopKPlan::grid_select,
                        .pieces = std::clamp<std::int64_t>(wanted, 1, ceil_div(p.cols, 4096))};
    return ruled_plans(search, plan, plan);
  }
  TopKPlan usual = filtered_plan(p).value_or(TopKPlan{});
  const std::int64_t count = usual.algorithm == TopKPlan::filtered ? (usual.place + 1) * usual.spacing : p.cols;
  const bool are_many = p.rows >= std::int64_t{4} * target.sm_count;
  usual.threads = p.k <= 128 && count <= (are_many ? 512 : 128)                                         ? 32
                  : p.k <= 1024 && count <= (p.rows > std::int64_t{2} * target.sm_count ? 65536 : 4096) ? 256
                                                                                                        : 1024;
  std::vector<TopKPlan> others;
  for (const int threads : {32, 256, 1024}) {
    if (threads < 1024 && p.k > 4 * threads) continue;
    others.emplace_back(usual).threads = threads;
    if (threads > 32) others.push_back({.threads = threads});
  }
  return ruled_plans(search, usual, {.threads = 1024}, others);
}

}  // namespace tilemint::ops
