// The tile configurations that plans choose from. Each is a kernel to compile, so the usual ones are few.
#include "ops/gemm/plan.hpp"
#include "runtime/kernel_cache.hpp"

namespace tilemint::ops {
namespace {

constexpr TileConfig hopper[] = {
    {{64, 16, 64, 1, 1, 1}, TileConfig::swapped, 0.908F},   {{64, 32, 256, 1, 1, 1}, TileConfig::plain, 0.936F},
    {{64, 48, 128, 1, 1, 1}, TileConfig::plain, 0.871F},    {{64, 64, 64, 1, 1, 2}, TileConfig::plain, 0.798F},
    {{64, 64, 128, 1, 1, 1}, TileConfig::plain, 0.838F},    {{64, 80, 128, 1, 1, 1}, TileConfig::plain, 0.902F},
    {{64, 96, 64, 1, 1, 1}, TileConfig::plain, 0.894F},     {{64, 96, 64, 1, 1, 2}, TileConfig::plain, 0.926F},
    {{64, 96, 64, 2, 1, 1}, TileConfig::plain, 0.867F},     {{64, 96, 128, 1, 1, 1}, TileConfig::swapped, 0.890F},
    {{64, 128, 64, 1, 1, 1}, TileConfig::swapped, 0.840F},  {{64, 128, 64, 1, 1, 1}, TileConfig::plain, 0.867F},
    {{64, 128, 64, 2, 1, 1}, TileConfig::plain, 0.826F},    {{64, 192, 64, 1, 1, 1}, TileConfig::swapped, 0.850F},
    {{64, 192, 64, 2, 1, 1}, TileConfig::plain, 0.876F},    {{128, 32, 128, 1, 1, 1}, TileConfig::swapped, 0.916F},
    {{128, 64, 64, 2, 1, 1}, TileConfig::swapped, 0.918F},  {{128, 80, 64, 1, 1, 1}, TileConfig::plain, 0.919F},
    {{128, 96, 64, 1, 1, 1}, TileConfig::plain, 0.912F},    {{128, 96, 64, 1, 2, 1}, TileConfig::swapped, 0.872F},
    {{128, 112, 64, 1, 1, 1}, TileConfig::plain, 0.870F},   {{128, 112, 64, 1, 1, 1}, TileConfig::swapped, 0.886F},
    {{128, 128, 64, 1, 1, 1}, TileConfig::plain, 0.841F},   {{128, 128, 64, 2, 1, 1}, TileConfig::plain, 0.877F},
    {{128, 144, 64, 1, 1, 1}, TileConfig::plain, 0.899F},   {{128, 160, 64, 1, 1, 1}, TileConfig::swapped, 0.854F},
    {{128, 160, 64, 1, 1, 1}, TileConfig::plain, 0.890F},   {{128, 160, 64, 2, 1, 1}, TileConfig::swapped, 0.891F},
    {{128, 176, 64, 2, 1, 1}, TileConfig::swapped, 0.904F}, {{128, 192, 64, 1, 1, 1}, TileConfig::plain, 0.888F},
    {{128, 208, 64, 2, 1, 1}, TileConfig::swapped, 0.924F}, {{128, 208, 64, 2, 1, 1}, TileConfig::plain, 0.938F},
    {{128, 224, 64, 1, 1, 1}, TileConfig::plain, 0.904F},   {{128, 256, 64, 2, 1, 1}, TileConfig::plain, 0.929F},
    {{192, 128, 64, 1, 2, 1}, TileConfig::plain, 0.883F},   {{192, 128, 64, 2, 1, 1}, TileConfig::plain, 0.897F},
    {{192, 144, 64, 2, 1, 1}, TileConfig::swapped, 0.930F}, {{192, 160, 64, 2, 1, 1}, TileConfig::plain, 0.928F},
    {{192, 176, 64, 2, 1, 1}, TileConfig::plain, 0.950F},   {{192, 192, 64, 1, 2, 1}, TileConfig::plain, 0.934F},
};

/// A group's last tile may be nearly empty, so no tile or cluster spans more than 128 of its rows.
constexpr TileConfig hopper_grouped[] = {
    {{64, 128, 64, 1, 1, 1}, TileConfig::plain, 0.9F},   {{64, 64, 64, 1, 1, 1}, TileConfig::plain, 0.9F},
    {{128, 256, 64, 1, 2, 1}, TileConfig::plain, 0.96F}, {{128, 128, 64, 1, 1, 1}, TileConfig::plain, 0.92F},
    {{64, 128, 64, 1, 1, 2}, TileConfig::plain, 0.8F},   {{64, 64, 64, 1, 1, 2}, TileConfig::plain, 0.8F},
    {{128, 32, 64, 1, 1, 1}, TileConfig::swapped, 0.9F}, {{64, 16, 64, 1, 1, 2}, TileConfig::swapped, 0.7F},
};

constexpr TileConfig portable[] = {
    {{128, 256, 64}, TileConfig::plain},
    {{128, 128, 64}, TileConfig::plain, 1.25F},
    {{64, 128, 64}, TileConfig::plain, 1.5F},
    {{64, 64, 64, 1, 1, 2}, TileConfig::plain, 1.5F},
    {{64, 32, 64, 1, 1, 2}, TileConfig::swapped, 1.5F},
    {{64, 16, 64, 1, 1, 2}, TileConfig::swapped, 1.5F},
};

/// For the cards with about 100 KiB of shared memory.
constexpr TileConfig portable_small[] = {
    {{128, 256, 32}, TileConfig::plain},
    {{128, 128, 32}, TileConfig::plain, 1.25F},
    {{64, 128, 64}, TileConfig::plain, 1.5F},
    {{64, 64, 32, 1, 1, 2}, TileConfig::plain, 1.5F},
    {{64, 32, 64, 1, 1, 2}, TileConfig::swapped, 1.5F},
    {{64, 16, 64, 1, 1, 2}, TileConfig::swapped, 1.5F},
};

constexpr TileConfig exact[] = {
    {{128, 128, 64}, TileConfig::plain},
    {{64, 64, 64, 1, 1, 2}, TileConfig::plain, 1.5F},
    {{64, 16, 64, 1, 1, 2}, TileConfig::swapped, 1.5F},
};

std::vector<TileConfig> wide_hopper_configs() {
  std::vector<TileConfig> configs;
  const auto add = [&](int m, std::initializer_list<int> widths, int k, int cluster_m, int cluster_n, int resident) {
    for (const int n : widths)
      configs.push_back({{m, n, k, cluster_m, cluster_n, resident}, TileConfig::either, 0.89F});
  };
  add(64, {16, 32, 48, 64, 96, 128, 192, 256}, 64, 1, 1, 1);
  add(64, {16, 32, 48, 64, 96, 128}, 128, 1, 1, 1);
  add(64, {16, 32, 48, 64, 96, 128}, 64, 1, 1, 2);
  add(64, {16, 32, 64}, 128, 1, 1, 2);
  add(64, {16, 32}, 64, 1, 1, 3);
  add(64, {64, 96, 128, 192, 256}, 64, 2, 1, 1);
  add(64, {64, 128}, 128, 2, 1, 1);
  add(64, {64, 128}, 64, 2, 1, 2);
  add(64, {16, 32}, 256, 1, 1, 1);
  add(64, {16, 32}, 128, 2, 1, 1);
  add(64, {32, 64}, 128, 1, 2, 1);
  add(64, {80, 112}, 128, 1, 1, 1);
  add(64, {224}, 64, 1, 1, 1);
  add(64, {128}, 64, 2, 2, 1);
  add(128, {128}, 64, 2, 2, 1);
  add(64, {128}, 64, 1, 2, 1);
  add(128, {16, 32, 48, 64, 80, 96, 112, 128, 144, 160, 192, 224, 256}, 64, 1, 1, 1);
  add(128, {16, 32, 64}, 128, 1, 1, 1);
  add(128, {16, 32, 64}, 64, 1, 1, 2);
  add(128, {64, 96, 128, 144, 160, 176, 192, 208, 224, 240, 256}, 64, 2, 1, 1);
  add(128, {64, 96, 128, 256}, 64, 1, 2, 1);
  add(192, {64, 96, 128, 192}, 64, 1, 1, 1);
  add(192, {128, 144, 160, 176, 192}, 64, 2, 1, 1);
  add(192, {128, 192}, 64, 1, 2, 1);
  add(256, {96, 128, 144, 160}, 64, 1, 2, 1);
  add(256, {128, 144, 160}, 64, 2, 1, 1);
  return configs;
}

}  // namespace

std::span<const TileConfig> tile_configs(const GemmProblem& problem, const Target& target) {
  // The smaller products of f64 before Hopper take more registers than the first tiling leaves.
  if (problem.dtype == DType::f64 && target.capability < 90) return std::span(exact).subspan(1);
  if (problem.is_portable()) return exact;
  if (runtime::uses_hopper(target) && problem.is_grouped()) return hopper_grouped;
  if (runtime::uses_hopper(target)) return hopper;
  if (target.shared_bytes < 160 * 1024) return portable_small;
  return portable;
}

std::span<const TileConfig> wide_tile_configs(const GemmProblem& problem, const Target& target) {
  static const auto& wide = *new std::vector(wide_hopper_configs());
  const std::span<const TileConfig> usual = tile_configs(problem, target);
  return runtime::uses_hopper(target) && !problem.is_portable() ? wide : usual;
}

}  // namespace tilemint::ops
