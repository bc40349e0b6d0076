// Reductions over a range of integers that give scalars. Each warp makes them by itself, and its lanes share the work.
#pragma once

#include "tile/register_tile.cuh"

namespace tile {

/// The greatest f(i) for the integers i in [begin, end), and at least `floor`, as a scalar. It is a computed value: a
/// loader gets `floor`.
template <class Block, class F>
TILE_INLINE int range_max(Block /*block*/, [[maybe_unused]] int begin, [[maybe_unused]] int end, int floor,
                          [[maybe_unused]] F f) {
  if constexpr (Block::computes) return Block::Plan::warp_max(begin, end, floor, f);
  return floor;
}

namespace detail {

template <class Block>
constexpr bool check_range_scan() {
  static_assert(Block::streaming || Block::Signature::has_loader_warps,
                "range_sum() and range_search() need 'static constexpr bool scans_ranges = true;' in this kernel");
  return true;
}

/// f(i), or 0 from `end` on. It has no branch, so that the loads of several calls are in flight together.
template <class F>
TILE_INLINE u32 term_of(int i, int end, F f) {
  const u32 term = f(min(i, end - 1));
  return i < end ? term : 0;
}

}  // namespace detail

/// The sum of f(i) for the integers i in [begin, end), modulo 2^32, as a uniform scalar.
template <class Block, class F>
TILE_INLINE u32 range_sum(Block /*block*/, int begin, int end, F f) {
  using Plan = typename Block::Plan;
  static_assert(detail::check_range_scan<Block>());
  u32 sum = 0;
  TILE_NO_UNROLL
  for (int first = begin; first < end; first += Plan::lanes)
    sum += detail::term_of(first + static_cast<int>(detail::opaque(detail::thread_index()) % 32), end, f);
  return Plan::warp_sum(sum);
}

/// What range_search() finds.
struct RangeHit {
  int index;
  u32 before;  ///< The sum of the earlier terms.
  u32 term;    ///< Its own; 0 if there is none.
};

/// The first i in [begin, end) at which the running sum of f(i) exceeds `target`, or else `end`, as uniform scalars.
/// The sum must stay below 2^32.
template <class Block, class F>
TILE_INLINE RangeHit range_search(Block /*block*/, int begin, int end, u32 target, F f) {
  using Plan = typename Block::Plan;
  static_assert(detail::check_range_scan<Block>());
  const auto lane = static_cast<int>(detail::opaque(detail::thread_index()) % 32);
  u32 before = 0;
  TILE_NO_UNROLL
  for (int first = begin; first < end; first += Plan::lanes) {
    const u32 term = detail::term_of(first + lane, end, f);
    const u32 sum = Plan::warp_sum(term);
    if (before + sum <= target) {
      before += sum;
      continue;
    }
    u32 running = term;
#if TILE_ON_GPU
    detail::static_for<0, 5>([&](int level) {
      const u32 earlier = __shfl_up_sync(~0U, running, 1 << level);
      running += lane >= 1 << level ? earlier : 0;
    });
#endif
    const bool is_earlier = before + running <= target;
    const int found = static_cast<int>(Plan::warp_sum(is_earlier ? 1 : 0));
    return {first + found, before + Plan::warp_sum(is_earlier ? term : 0), Plan::warp_sum(lane == found ? term : 0)};
  }
  return {end, before, 0};
}

}  // namespace tile
