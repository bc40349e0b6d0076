// The tile configurations that plans choose from. Each is a kernel to compile, so the usual ones are few.
#include "ops/gemm/calibration.hpp"
#include "runtime/lowering.hpp"

namespace tilemint::ops {
namespace {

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

/// With TMA and mma.sync, each warp reads all of the right operand, so tall tiles are the fast ones.
constexpr TileConfig mma_sync[] = {
    {{256, 128, 64}, TileConfig::either, 0.85F},        {{256, 64, 64}, TileConfig::either, 0.9F},
    {{128, 128, 64}, TileConfig::either, 1.05F},        {{128, 64, 64}, TileConfig::plain, 1.05F},
    {{64, 128, 64}, TileConfig::plain, 1.15F},          {{64, 64, 64, 1, 1, 2}, TileConfig::either, 1.1F},
    {{64, 32, 64, 1, 1, 2}, TileConfig::swapped, 1.1F}, {{64, 16, 64, 1, 1, 2}, TileConfig::swapped, 1.1F},
};

constexpr TileConfig mma_sync_small[] = {
    {{256, 128, 32}, TileConfig::either, 0.88F},        {{128, 128, 32}, TileConfig::either, 1.05F},
    {{128, 64, 64}, TileConfig::plain, 1.05F},          {{64, 128, 64}, TileConfig::plain, 1.15F},
    {{64, 64, 32, 1, 1, 2}, TileConfig::either, 1.1F},  {{64, 32, 64, 1, 1, 2}, TileConfig::swapped, 1.1F},
    {{64, 16, 64, 1, 1, 2}, TileConfig::swapped, 1.1F},
};

/// For FMAs, whose larger tiles spend less on reading shared memory.
constexpr TileConfig full_f32[] = {
    {{256, 128, 64}, TileConfig::either},
    {{128, 256, 64}, TileConfig::either, 1.05F},
    {{128, 128, 64}, TileConfig::either, 1.15F},
    {{256, 64, 64}, TileConfig::either, 1.15F},
    {{256, 128, 128}, TileConfig::either, 1.1F},
    {{192, 128, 64}, TileConfig::either, 1.15F},
    {{128, 192, 64}, TileConfig::either, 1.15F},
    {{128, 128, 64, 1, 1, 2}, TileConfig::either, 1.1F},
    {{128, 96, 64, 1, 1, 2}, TileConfig::either, 1.15F},
    {{192, 64, 64, 1, 1, 2}, TileConfig::either, 1.15F},
    {{128, 64, 64, 1, 1, 3}, TileConfig::either, 1.2F},
    {{64, 128, 64, 1, 1, 3}, TileConfig::either, 1.2F},
    {{64, 64, 64, 1, 1, 4}, TileConfig::either, 1.3F},
    {{128, 64, 64, 1, 1, 2}, TileConfig::either, 1.4F},
    {{64, 64, 64, 1, 1, 2}, TileConfig::either, 1.6F},
    {{256, 32, 64}, TileConfig::swapped, 1.5F},
    {{256, 16, 64}, TileConfig::swapped, 1.8F},
    {{256, 16, 32, 1, 1, 2}, TileConfig::swapped, 1.8F},
    {{64, 16, 64, 1, 1, 2}, TileConfig::swapped, 2.5F},
};

constexpr TileConfig exact[] = {
    {{128, 128, 64}, TileConfig::plain},
    {{64, 64, 64, 1, 1, 2}, TileConfig::plain, 1.5F},
    {{64, 16, 64, 1, 1, 2}, TileConfig::swapped, 1.5F},
};

constexpr TileConfig portable_weight_only[] = {
    {{128, 128, 64}, TileConfig::swapped, 1.25F},
    {{64, 64, 128}, TileConfig::swapped, 1.5F},
    {{64, 32, 128, 1, 1, 2}, TileConfig::swapped, 1.5F},
    {{64, 16, 256, 1, 1, 2}, TileConfig::swapped, 1.5F},
};

/// A gate takes more registers than a block has beside another.
constexpr TileConfig mma_sync_weight_only[] = {
    {{128, 128, 64}, TileConfig::swapped},         {{128, 64, 64}, TileConfig::swapped},
    {{128, 32, 128}, TileConfig::swapped},         {{64, 32, 128, 1, 1, 2}, TileConfig::swapped},
    {{64, 16, 256, 1, 1, 2}, TileConfig::swapped}, {{64, 16, 128}, TileConfig::swapped},
};

/// A tile has the 128 columns that share a scale of an fp8 output, and perhaps their gate.
constexpr TileConfig with_out_scales[] = {
    {{64, 128, 64}, TileConfig::plain, 0.86F},        {{64, 256, 64}, TileConfig::plain, 0.86F},
    {{128, 128, 64}, TileConfig::plain, 0.89F},       {{128, 256, 64}, TileConfig::plain, 0.89F},
    {{128, 256, 64, 2, 1}, TileConfig::plain, 0.89F},
};
constexpr TileConfig out_scales_on_mma_sync[] = {{{128, 128, 64}, TileConfig::plain, 1.25F},
                                                 {{64, 128, 64}, TileConfig::plain, 1.5F},
                                                 {{64, 256, 64}, TileConfig::plain, 1.5F}};

/// For rows that are gathered, which can be neither multicast nor the right operand.
constexpr TileConfig routed[] = {
    {{64, 32, 64}, TileConfig::plain, 1.0F},    {{64, 64, 64}, TileConfig::plain, 1.0F},
    {{64, 96, 64}, TileConfig::plain, 1.0F},    {{64, 128, 64}, TileConfig::plain, 1.05F},
    {{64, 192, 64}, TileConfig::plain, 1.1F},   {{64, 256, 64}, TileConfig::plain, 1.1F},
    {{128, 128, 64}, TileConfig::plain, 0.95F}, {{128, 192, 64}, TileConfig::plain, 0.89F},
    {{128, 256, 64}, TileConfig::plain, 0.91F},
};

std::vector<TileConfig> wide_weight_only_configs() {
  std::vector<TileConfig> configs;
  const auto add = [&](int m, std::initializer_list<int> widths, int k, int cluster_m, int resident) {
    for (const int n : widths) configs.push_back({{m, n, k, cluster_m, 1, resident}, TileConfig::swapped, 0.89F});
  };
  add(64, {16}, 512, 1, 2);
  add(64, {16}, 256, 1, 4);
  add(64, {16, 32}, 256, 1, 3);
  add(64, {16, 32, 64}, 256, 1, 2);
  add(64, {32, 64}, 128, 1, 3);
  add(64, {32, 64, 128}, 128, 1, 2);
  add(128, {16}, 256, 1, 2);
  add(128, {16, 32}, 128, 1, 2);
  add(128, {16, 32, 64}, 256, 1, 1);
  add(128, {48, 64, 96, 128}, 128, 1, 1);
  add(128, {128, 192, 256}, 64, 1, 1);
  add(128, {128, 192, 256}, 64, 2, 1);
  add(192, {16, 32, 64}, 256, 1, 1);
  add(192, {64, 128}, 128, 1, 1);
  add(256, {16, 32}, 256, 1, 1);
  add(256, {64, 96}, 128, 1, 1);
  return configs;
}

std::vector<TileConfig> wide_hopper_configs() {
  std::vector<TileConfig> configs;
  Overlap overlap = Overlap::none;
  const auto add = [&](int m, std::initializer_list<int> widths, int k, int cluster_m, int cluster_n, int resident) {
    for (const int n : widths)
      configs.push_back({{m, n, k, cluster_m, cluster_n, resident, overlap}, TileConfig::either, 0.89F});
  };
  add(64, {16, 32, 48, 64, 80, 96, 112, 128, 144, 160, 176, 192, 224, 256}, 64, 1, 1, 1);
  add(64, {16, 32, 48, 64, 96, 128}, 128, 1, 1, 1);
  add(64, {16, 32, 48, 64, 96, 128}, 64, 1, 1, 2);
  add(64, {16, 32, 64}, 128, 1, 1, 2);
  add(64, {16, 32}, 64, 1, 1, 3);
  add(64, {64, 96, 128, 144, 160, 192, 256}, 64, 2, 1, 1);
  add(64, {64, 128}, 128, 2, 1, 1);
  add(64, {64, 128}, 64, 2, 1, 2);
  add(64, {16, 32}, 256, 1, 1, 1);
  add(64, {16, 32}, 128, 2, 1, 1);
  add(64, {32, 64}, 128, 1, 2, 1);
  add(64, {80, 112}, 128, 1, 1, 1);
  add(64, {128}, 64, 2, 2, 1);
  add(128, {128}, 64, 2, 2, 1);
  add(64, {64, 80, 96, 128}, 64, 1, 2, 1);
  add(128, {16, 32, 48, 64, 80, 96, 112, 128, 144, 160, 176, 192, 224, 256}, 64, 1, 1, 1);
  add(128, {16, 32, 64}, 128, 1, 1, 1);
  add(128, {16, 32, 64}, 64, 1, 1, 2);
  add(128, {64, 96, 128, 144, 160, 176, 192, 208, 224, 240, 256}, 64, 2, 1, 1);
  add(128, {64, 96, 128, 192, 256}, 64, 1, 2, 1);
  add(192, {64, 96, 128, 192}, 64, 1, 1, 1);
  add(192, {128, 144, 160, 176, 192}, 64, 2, 1, 1);
  add(192, {128, 192}, 64, 1, 2, 1);
  add(256, {96, 128, 144, 160}, 64, 1, 2, 1);
  add(256, {128, 144, 160}, 64, 2, 1, 1);
  add(128, {80, 112}, 64, 2, 1, 1);
  add(128, {80, 112, 160}, 64, 1, 2, 1);
  add(256, {64, 80, 96, 112}, 64, 1, 1, 1);
  overlap = Overlap::ping_pong;
  add(64, {128, 192, 224, 256}, 64, 1, 1, 1);
  add(64, {256}, 64, 2, 1, 1);
  add(128, {64, 96, 128, 144, 160, 176, 192}, 64, 1, 1, 1);
  add(128, {96, 112, 128, 144, 160, 176, 192}, 64, 2, 1, 1);
  add(128, {128, 160, 192}, 64, 1, 2, 1);
  overlap = Overlap::double_buffer;
  add(64, {16, 32, 48, 64, 80, 96, 112, 128}, 64, 1, 1, 1);
  add(64, {16, 32, 64}, 64, 1, 1, 2);
  add(64, {64, 96, 128}, 64, 2, 1, 1);
  add(128, {16, 32, 64, 80, 96, 112, 128}, 64, 1, 1, 1);
  add(128, {96, 112, 128}, 64, 2, 1, 1);
  add(128, {96, 128}, 64, 1, 2, 1);
  return configs;
}

}  // namespace

MainLoop main_loop_of(const GemmProblem& problem, const Target& target) {
  if (problem.packing) return MainLoop::weight_only;
  if (problem.dtype == DType::f32 && !problem.tf32 && target.capability == 90) return MainLoop::f32;
  if (!runtime::uses_wgmma(target) || problem.is_portable()) return MainLoop::dense;
  // A scale for each column, or a second word of each sum, leaves room only for small tiles.
  const Scaling scaling = problem.loaded_scaling();
  const bool is_usual = scaling != Scaling::lines && scaling != Scaling::mx && !problem.has_long_sums();
  if (problem.is_grouped()) return problem.promotes() && is_usual ? MainLoop::grouped_promoted : MainLoop::grouped;
  if (problem.tf32) return MainLoop::tf32;
  if (!is_usual || size_of(problem.loaded_type()) > 1) return MainLoop::dense;
  return !problem.promotes() ? MainLoop::bytes : scaling == Scaling::none ? MainLoop::promoted : MainLoop::block_scaled;
}

std::span<const TileConfig> tile_configs(const GemmProblem& problem, const Target& target) {
  // The smaller products of f64 before Hopper take more registers than the first tiling leaves.
  if (problem.dtype == DType::f64 && target.capability < 90) return std::span(exact).subspan(1);
  const MainLoop loop = main_loop_of(problem, target);
  if (problem.packing && !runtime::uses_tma(target)) return portable_weight_only;
  if (problem.packing && !runtime::uses_wgmma(target)) return mma_sync_weight_only;
  if (problem.has_out_scales() && runtime::uses_wgmma(target)) return with_out_scales;
  if (problem.has_out_scales()) return out_scales_on_mma_sync;
  if (problem.is_routed() && !problem.packing && runtime::uses_tma(target)) return routed;
  if (problem.is_portable() && loop != MainLoop::f32) return exact;
  if (problem.is_portable() || runtime::uses_wgmma(target)) return calibration_of(loop).configs;
  const bool is_small = target.shared_bytes < 160 * 1024;
  if (runtime::uses_tma(target)) return is_small ? std::span<const TileConfig>(mma_sync_small) : mma_sync;
  return is_small ? portable_small : portable;
}

std::span<const TileConfig> wide_tile_configs(const GemmProblem& problem, const Target& target) {
  static const auto& wide = *new std::vector(wide_hopper_configs());
  static const auto& wide_weight_only = *new std::vector(wide_weight_only_configs());
  if (main_loop_of(problem, target) == MainLoop::f32) return full_f32;
  const std::span<const TileConfig> usual = tile_configs(problem, target);
  if (!runtime::uses_wgmma(target) || problem.is_portable()) return usual;
  return problem.packing ? wide_weight_only : wide;
}

}  // namespace tilemint::ops
