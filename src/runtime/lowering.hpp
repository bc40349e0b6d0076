// Which lowering a target's kernels get, and what a plan can count on there.
#pragma once

#include <algorithm>
#include <array>

#include "base/cards.hpp"
#include "base/settings.hpp"
#include "tile/core/description.cuh"

namespace tilemint::runtime {

inline bool uses_tma(const Target& target, Lowering setting = settings().lowering) {
  return target.capability >= 90 && setting != Lowering::portable;
}

/// The Hopper lowering. With TMA alone, it is the one that is called mma_sync.
inline bool uses_wgmma(const Target& target, Lowering setting = settings().lowering) {
  return target.capability == 90 && uses_tma(target, setting) && setting != Lowering::mma_sync;
}

/// The most blocks that a plan may put in a cluster. A small partition's multiprocessors may lie scattered over the
/// GPCs that clusters run in, so there it keeps to pairs, for which the driver promises room.
inline int max_cluster_size(const Target& target) {
  return std::min(target.sm_count >= 64 ? tile::abi::max_split : 2, target.cluster_blocks);
}

/// A cluster lies within one group of multiprocessors, and the groups differ in size, so wide clusters leave some idle.
inline std::int64_t usable_multiprocessors(const Target& target, int cluster) {
  constexpr std::array of_132{0, 132, 132, 117, 120, 110, 102, 105, 120};  // as the driver reports for an H200
  const int usable = target.sm_count * of_132.at(static_cast<std::size_t>(cluster)) / 132;
  return std::max(usable / cluster, 1) * std::int64_t{cluster};
}

/// The cost models are fitted on an H200. These two scale them: each is the published rate for a multiprocessor of
/// the target, over that for one of an H200 with wgmma.
inline double relative_bandwidth(const Target& target) {
  const auto of = [](const Card& card) { return card.gigabytes_per_second / card.sm_count; };
  return of(card_of(target.capability)) / of(card_of(90));
}

inline double relative_matmul_rate(const Target& target, DType dtype, bool uses_tf32 = false) {
  const auto of = [&](const Card& card) { return card.peak.of(dtype, uses_tf32) / card.sm_count; };
  const double published = of(card_of(target.capability)) / of(card_of(90));
  const bool has_peak = uses_wgmma(target) || dtype == DType::f64 || (dtype == DType::f32 && !uses_tf32);
  // mma.sync reaches so much on Hopper, and is taken to reach no more where the peak needs tcgen05.
  return has_peak ? published : std::min(published, 0.55);
}

}  // namespace tilemint::runtime
