#include <algorithm>

#include "base/integers.hpp"
#include "ops/attention/plan.hpp"
#include "runtime/kernel_cache.hpp"

namespace tilemint::ops {
namespace {

/// Two groups of warps take turns at the tensor cores. Small heads have the registers for a third, which the softmax
/// needs there, unless a rule or the loader's arithmetic for ragged batches wants them.
AttentionTiling widest(const AttentionProblem& problem) {
  const int dim = tile_dim(problem);
  const bool is_plain = problem.scoring.code == nullptr && !problem.ragged_queries && !problem.has_lengths_on_device();
  if (dim <= 64) return {.queries = is_plain ? 192 : 128, .keys = 128, .query_stages = 2};
  if (dim == 96 && is_plain) return {192, 96};
  return {128, dim <= 160 ? 128 : dim == 192 ? 96 : 64};
}

std::vector<AttentionTiling> hopper_menu(const AttentionProblem& problem) {
  const int dim = tile_dim(problem);
  std::vector<AttentionTiling> menu{widest(problem)};
  for (const bool packed : {false, true}) {
    // One loader cannot issue the copies of small pages fast enough, so two blocks share a multiprocessor.
    const bool needs_two = packed && problem.page > 0 && dim <= 128;
    if (!needs_two) menu.push_back({64, dim <= 160 ? 128 : 64, 1, packed});
    // Packing and parts take registers of their own, and leave fewer for scores.
    if (dim <= 128) menu.push_back({64, dim <= 64 && !packed ? 128 : 64, 2, packed});
  }
  return menu;
}

/// The longest steps that fit, since all the warps of a block wait for one another at each.
std::vector<AttentionTiling> portable_menu(const AttentionProblem& problem, const Target& target) {
  const int dim = tile_dim(problem);
  const auto fits = [&](int queries, int keys, int resident = 1) {
    constexpr int stages = 2;
    constexpr int reserved = 3072;
    return resident * ((queries + 2 * stages * keys) * dim * 2 + reserved) + (resident - 1) * 1024 <=
           target.shared_bytes;
  };
  const int narrow_keys = dim <= 128 ? 64 : 32;
  std::vector<AttentionTiling> menu{{64, narrow_keys, fits(64, narrow_keys, 2) ? 2 : 1}, {64, narrow_keys, 1, true}};
  for (const AttentionTiling wide : {AttentionTiling{128, 64, 2}, {128, 128}, {128, 64}, {128, 32}}) {
    const bool has_registers = wide.resident > 1 ? dim <= 64 && problem.page == 0 : wide.keys <= 64 || dim <= 128;
    if (!has_registers || !fits(wide.queries, wide.keys, wide.resident)) continue;
    menu.insert(menu.begin(), wide);
    break;
  }
  return menu;
}

}  // namespace

int tile_dim(const AttentionProblem& problem) { return static_cast<int>(round_up(problem.dim, 32)); }

std::vector<AttentionTiling> attention_menu(const AttentionProblem& problem, const Target& target) {
  return runtime::uses_hopper(target) ? hopper_menu(problem) : portable_menu(problem, target);
}

std::vector<AttentionTiling> wide_attention_menu(const AttentionProblem& problem, const Target& target) {
  std::vector<AttentionTiling> menu = attention_menu(problem, target);
  if (!runtime::uses_hopper(target)) return menu;
  const int dim = tile_dim(problem);
  const auto add = [&](const AttentionTiling& tiling) {
    // A thread holds sums, scores and weights; a block, its queries, two stages of keys and values, and staging.
    const int registers = dim / 2 + 3 * tiling.keys / 4 + 28;
    const int bytes = 2 * dim * (tiling.query_stages * tiling.queries + 4 * tiling.keys) + 128 * tiling.queries + 3072;
    const bool fits = registers <= (tiling.queries == 192 ? 160 : 232) && bytes <= target.shared_bytes;
    if (fits && std::ranges::count(menu, tiling) == 0) menu.push_back(tiling);
  };
  for (const int queries : {128, 192}) {
    for (const int keys : {64, 80, 96, 128, 160, 176, 192}) {
      for (const int query_stages : {1, 2}) add({.queries = queries, .keys = keys, .query_stages = query_stages});
    }
  }
  return menu;
}

}  // namespace tilemint::ops
