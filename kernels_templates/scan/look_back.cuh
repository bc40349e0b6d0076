// The look-back by which a scan's tiles get their prefixes within one launch.
//
// Decoupled look-back stops at whichever inclusive prefix is ready, so its float results depend on timing. Here tiles
// publish only aggregates. They form a tree in which a node has 32 children, and is published by its last tile. A
// tile's prefix is the reduction of its earlier siblings at each level. No tile waits for another's prefix, so there is
// no chain; and the grouping depends only on the tile's number, so results are the same on every run.
//
// A tile waits only for lower numbers, which the GPU starts first.
#pragma once

#include "threads/collectives.cuh"

namespace tilemint::kernels {

template <class Op>
struct LookBack {
  using Value = typename Op::Value;
  /// A word has 32 bits of a value, and above them a flag that says it is ready. All start as zeros.
  static constexpr int node_words = sizeof(Value) / 4;
  static constexpr int levels = 7;

  u64* words;

  /// The reduction of the tiles from `first` to the one before this, where `first` holds the last head among them. It
  /// also publishes this tile's aggregate. Every thread of a block of 8 warps calls it.
  TILE_INLINE Value exclusive_prefix(u32 first, Flagged<Value> aggregate) const {
    __shared__ Value prefixes[levels];
    if (warp_index() < levels) {
      const Value prefix = reduce_siblings(warp_index(), first);
      if (lane_index() == 0) prefixes[warp_index()] = prefix;
    } else if (blockIdx.x + 1 < gridDim.x) {
      publish(aggregate.value, aggregate.has_head ? blockIdx.x : first);
    }
    __syncthreads();
    Value prefix = prefixes[levels - 1];
    TILE_UNROLL
    for (int level = levels - 2; level >= 0; --level) prefix = Op::combine(prefix, prefixes[level]);
    return prefix;
  }

 private:
  /// Level l begins at node 2 * tiles - (2 * tiles >> l), which leaves each ample room.
  TILE_INLINE u64* node(int level, u32 number) const {
    return words + (2 * u64{gridDim.x} - (2 * u64{gridDim.x} >> level) + number) * node_words;
  }

  /// The first lane gets it.
  TILE_INLINE Value reduce_siblings(int level, u32 first) const {
    const u32 own = blockIdx.x >> 5 * level;
    const u32 sibling = own / 32 * 32 + lane_index();
    if (own == first >> 5 * level) return Op::identity();
    auto value = bit_cast<Vector<u32, node_words>>(Op::identity());
    if (sibling < own && sibling >= first >> 5 * level) {
      TILE_UNROLL
      for (int i = 0; i < node_words; ++i) {
        u64 word;
        while ((word = ptx::load_relaxed(node(level, sibling) + i)) >> 32 == 0) continue;
        value.at[i] = static_cast<u32>(word);
      }
    }
    return warp_reduce<Op>(bit_cast<Value>(value));
  }

  TILE_INLINE void publish(Value value, u32 first) const {
    for (int level = 0;; ++level) {
      const u32 own = blockIdx.x >> 5 * level;
      const auto halves = bit_cast<Vector<u32, node_words>>(value);
      TILE_UNROLL
      for (int i = 0; i < node_words; ++i) {
        if (lane_index() == 0) ptx::store_relaxed(node(level, own) + i, u64{1} << 32 | halves.at[i]);
      }
      if (own % 32 != 31) return;
      value = Op::combine(reduce_siblings(level, first), value);
    }
  }
};

}  // namespace tilemint::kernels
