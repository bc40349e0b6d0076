// The tilings that plans choose from. Each is a kernel to compile, so a menu is short.
#include "ops/gemm/plan.hpp"
#include "runtime/build.hpp"

namespace tilemint::ops {
namespace {

constexpr MenuItem hopper[] = {
    {{64, 16, 64, 1, 1, 3}, MenuItem::swapped, 0.836F},   {{64, 16, 128, 1, 1, 2}, MenuItem::swapped, 0.907F},
    {{64, 32, 64, 1, 1, 1}, MenuItem::swapped, 1.007F},   {{64, 64, 64, 2, 1, 2}, MenuItem::swapped, 0.936F},
    {{64, 64, 128, 1, 1, 1}, MenuItem::plain, 0.785F},    {{64, 96, 64, 1, 1, 1}, MenuItem::plain, 0.827F},
    {{64, 96, 64, 1, 1, 1}, MenuItem::swapped, 0.843F},   {{64, 96, 64, 2, 1, 1}, MenuItem::swapped, 0.912F},
    {{64, 128, 64, 1, 1, 1}, MenuItem::plain, 0.799F},    {{64, 128, 64, 2, 1, 1}, MenuItem::plain, 0.820F},
    {{64, 128, 64, 2, 2, 1}, MenuItem::plain, 0.788F},    {{64, 256, 64, 2, 1, 1}, MenuItem::plain, 0.835F},
    {{128, 16, 64, 1, 1, 2}, MenuItem::swapped, 0.780F},  {{128, 80, 64, 1, 1, 1}, MenuItem::swapped, 0.867F},
    {{128, 96, 64, 1, 2, 1}, MenuItem::swapped, 0.850F},  {{128, 96, 64, 1, 2, 1}, MenuItem::plain, 0.886F},
    {{128, 128, 64, 1, 1, 1}, MenuItem::plain, 0.901F},   {{128, 128, 64, 1, 2, 1}, MenuItem::plain, 0.925F},
    {{128, 144, 64, 1, 1, 1}, MenuItem::swapped, 0.952F}, {{128, 160, 64, 2, 1, 1}, MenuItem::swapped, 0.981F},
    {{128, 176, 64, 2, 1, 1}, MenuItem::swapped, 0.994F}, {{128, 192, 64, 2, 1, 1}, MenuItem::plain, 0.956F},
    {{128, 208, 64, 2, 1, 1}, MenuItem::swapped, 1.012F}, {{128, 224, 64, 2, 1, 1}, MenuItem::plain, 0.993F},
    {{128, 256, 64, 2, 1, 1}, MenuItem::plain, 0.985F},   {{192, 96, 64, 1, 1, 1}, MenuItem::plain, 0.934F},
    {{192, 144, 64, 2, 1, 1}, MenuItem::swapped, 0.999F}, {{192, 160, 64, 2, 1, 1}, MenuItem::plain, 0.979F},
    {{192, 192, 64, 1, 2, 1}, MenuItem::plain, 1.000F},   {{256, 144, 64, 1, 2, 1}, MenuItem::swapped, 0.998F},
    {{256, 144, 64, 1, 2, 1}, MenuItem::plain, 1.042F},   {{256, 160, 64, 1, 2, 1}, MenuItem::swapped, 0.996F},
};

constexpr MenuItem portable[] = {
    {{128, 256, 64}, MenuItem::plain},
    {{128, 128, 64}, MenuItem::plain, 1.25F},
    {{64, 128, 64}, MenuItem::plain, 1.5F},
    {{64, 64, 64, 1, 1, 2}, MenuItem::plain, 1.5F},
    {{64, 32, 64, 1, 1, 2}, MenuItem::swapped, 1.5F},
    {{64, 16, 64, 1, 1, 2}, MenuItem::swapped, 1.5F},
};

/// For the cards with about 100 KiB of shared memory.
constexpr MenuItem portable_small[] = {
    {{128, 256, 32}, MenuItem::plain},
    {{128, 128, 32}, MenuItem::plain, 1.25F},
    {{64, 128, 64}, MenuItem::plain, 1.5F},
    {{64, 64, 32, 1, 1, 2}, MenuItem::plain, 1.5F},
    {{64, 32, 64, 1, 1, 2}, MenuItem::swapped, 1.5F},
    {{64, 16, 64, 1, 1, 2}, MenuItem::swapped, 1.5F},
};

constexpr MenuItem exact[] = {
    {{128, 128, 64}, MenuItem::plain},
    {{64, 64, 64, 1, 1, 2}, MenuItem::plain, 1.5F},
    {{64, 16, 64, 1, 1, 2}, MenuItem::swapped, 1.5F},
};

}  // namespace

std::span<const MenuItem> menu_for(const GemmProblem& problem, const Target& target) {
  if (problem.dtype == DType::f32 && !problem.tf32) return exact;
  if (runtime::uses_hopper(target)) return hopper;
  if (target.shared_bytes < 160 * 1024) return portable_small;
  return portable;
}

}  // namespace tilemint::ops
