#include "ops/sort/sort.hpp"

namespace tilemint::ops {
namespace {

/// A large tile writes longer runs and looks back less, and a small one spreads few keys over more multiprocessors.
std::array<SweepTiling, 2> sweep_tilings(const SortProblem& p, const Target& target) {
  const int words = std::max(p.key_bytes() / 4, 1) + static_cast<int>(ceil_div(p.carried_bytes(), 4));
  // As many as do not spill.
  const auto [keys, pairs] = target.capability >= 100 ? std::pair(28, 24) : std::pair(38, 36);
  const std::array<SweepTiling, 4> large{{{256, keys, 2, 2}, {384, pairs, 1, 4}, {512, 17, 1, 4}, {512, 12, 1, 4}}};
  std::array tilings{large.at(words - 1), SweepTiling{384, words > 2 ? 8 : 14, 2, 4}};
  for (SweepTiling& tiling : tilings) {
    const auto bytes = [&] { return tiling.shared_bytes(p.key_bytes() + p.carried_bytes()) + 1024; };
    while (bytes() > target.shared_bytes) tiling.items -= 2;
    tiling.resident = std::min(target.shared_bytes / bytes(), tiling.resident);
  }
  return tilings;
}

}  // namespace

Plans<SortPlan> Sort::plans(const SortProblem& p, const Target& target, Search search) {
  constexpr int most_items = 17;
  static_assert(256 * most_items >= 2 * kernels::window_size && 512 * most_items <= 1 << kernels::position_bits);
  const auto [large, small] = sweep_tilings(p, target);
  if (p.has_offsets()) return ruled_plans<SortPlan>(search, {most_items, large}, {most_items, large});
  if (p.cols <= std::int64_t{most_merge_threads(p)} * most_items) {
    return ruled_plans<SortPlan>(search, {p.cols <= 5 ? 5 : p.cols <= 9 ? 9 : most_items}, {most_items}, {{0, small}});
  }
  // A tile takes about as long when it is not full, and its fixed work is that of some thousand keys.
  const auto cost = [&](const SweepTiling& tiling) {
    return ceil_div(p.rows * ceil_div(p.cols, tiling.size()), target.sm_count) * (tiling.size() + 3000);
  };
  return ruled_plans<SortPlan>(search, {0, cost(small) < cost(large) ? small : large}, {0, large}, {{0, small}});
}

}  // namespace tilemint::ops
