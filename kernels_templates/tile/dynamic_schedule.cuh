// The dynamic scheduler, for items of uneven cost: a block that is done draws its next from a counter on the device.
#pragma once

#include "tile/schedule.cuh"

namespace tile {
namespace detail {

/// A block's first item is its own number, unless it `draws_all`. Each item is followed by one draw, so a counter that
/// wraps around at the number of draws ends as it began.
template <class Block, bool draws_all>
struct DynamicScheduler {
  u32* counter;
  u32 count;
  u32 number = Block::Plan::block_index();
  u32 round = 0;

  TILE_INLINE DynamicScheduler begin() const {
    DynamicScheduler first = *this;
    if (draws_all && number < count) ++first;
    return first;
  }
  TILE_INLINE u32 end() const { return count; }
  TILE_INLINE Index operator*() const { return number; }
  TILE_INLINE bool operator!=(u32 end) const { return number < end; }
  TILE_INLINE void operator++() {
    const u32 blocks = Block::Plan::block_count();
    number = (draws_all ? 0 : blocks) +
             Block::Plan::template draw<Block>(counter, count + (draws_all ? min(blocks, count) : 0), round++);
    if (number >= count) Block::Plan::template end_draws<Block>(round);
  }
};

template <bool draws_all, class Block>
TILE_INLINE auto drawn_items(Block block, Tensor<u32, 1> counter, Index count) {
  static_assert(Block::Signature::has_counter, "the counter of dynamic_items() is a parameter of type Tensor<u32, 1>");
  static_assert(!Block::Signature::splits, "a kernel that splits cannot use dynamic_items()");
  expect(counter.cols() > 0, "the counter of dynamic_items() has no element");
#if !TILE_ON_GPU  // where the first role of the first block runs before any other
  if (Block::Plan::block_index() == 0 && Block::computes == Block::streaming)
    expect(counter(0) == 0, "the counter of dynamic_items() must start as zero, and serve only one loop");
#endif
  return DynamicScheduler<Block, draws_all>{counter.data, counter.cols() > 0 ? items(block, count).count : 0};
}

}  // namespace detail

/// Like items(), but the numbers go in order to whichever block is free. `counter` has one element, which is zero
/// before and after. It serves one loop, which is not left early.
template <class Block>
TILE_INLINE auto dynamic_items(Block block, Tensor<u32, 1> counter, Index count) {
  return detail::drawn_items<false>(block, counter, count);
}

/// The same, but every earlier item has a block that is running, so an item may wait for those.
template <class Block>
TILE_INLINE auto ordered_items(Block block, Tensor<u32, 1> counter, Index count) {
  return detail::drawn_items<true>(block, counter, count);
}

}  // namespace tile
