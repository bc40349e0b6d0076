// The tilings that plans choose from. Each is a kernel to compile, so a menu is short.
#include "ops/gemm/plan.hpp"
#include "runtime/build.hpp"

namespace tilemint::ops {
namespace {

constexpr MenuItem hopper[] = {
    {{128, 256, 64, 2, 1}},
    {{128, 128, 64}},
    {{128, 64, 64}},
    {{64, 128, 64}},
    {{64, 16, 128, 1, 1, 2}, MenuItem::swapped},
};

constexpr MenuItem portable[] = {
    {{128, 256, 64}, MenuItem::plain},          {{128, 128, 32, 1, 1, 2}, MenuItem::plain},
    {{64, 128, 64}, MenuItem::plain},           {{64, 64, 64, 1, 1, 2}, MenuItem::plain},
    {{64, 32, 64, 1, 1, 2}, MenuItem::swapped}, {{64, 16, 64, 1, 1, 2}, MenuItem::swapped},
};

/// For the cards with about 100 KiB of shared memory.
constexpr MenuItem portable_small[] = {
    {{128, 256, 32}, MenuItem::plain},          {{128, 128, 32}, MenuItem::plain},
    {{64, 128, 64}, MenuItem::plain},           {{64, 64, 32, 1, 1, 2}, MenuItem::plain},
    {{64, 32, 64, 1, 1, 2}, MenuItem::swapped}, {{64, 16, 64, 1, 1, 2}, MenuItem::swapped},
};

constexpr MenuItem exact[] = {
    {{128, 128, 64}, MenuItem::plain},
    {{64, 64, 64, 1, 1, 2}, MenuItem::plain},
    {{64, 16, 64, 1, 1, 2}, MenuItem::swapped},
};

}  // namespace

std::span<const MenuItem> menu_for(const GemmProblem& problem, const Target& target) {
  if (problem.dtype == DType::f32 && !problem.tf32) return exact;
  if (runtime::uses_hopper(target)) return hopper;
  if (target.shared_bytes < 160 * 1024) return portable_small;
  return portable;
}

}  // namespace tilemint::ops
