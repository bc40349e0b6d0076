// A single-pass segmented scan. A tile waits in shared memory for its prefix, so that many can wait at once.
#pragma once

#include "reduce/operators.cuh"
#include "scan/look_back.cuh"
#include "threads/blocked_tile.cuh"
#include "threads/offsets.cuh"

namespace tilemint::kernels {

enum class Segments { one, fixed, by_offsets };

struct Heads {
  u32 flags;            ///< A bit for each of a thread's items, set where a segment begins.
  Index segment_start;  ///< Where the segment of the tile's first element begins.
};

template <class Tile>
TILE_INLINE Heads heads_of_fixed_segments(Index first, u64 length) {
  const u64 past = first % length;
  const u64 own = past + threadIdx.x * Tile::items;
  u32 flags = 0;
  for (u64 at = length - 1 - (own + length - 1) % length; at < Tile::items; at += length) flags |= 1U << at;
  return {flags, first - static_cast<Index>(past)};
}

/// The tile's offsets are [low, high).
template <class Tile, class Offset>
TILE_INLINE Heads heads_from_offsets(Index first, const SegmentOffsets<Offset>& offsets, Index low, Index high) {
  __shared__ HeadFlags<Tile> shared;
  const bool opens = low < offsets.count() && offsets[low] == first;
  Heads heads{first == 0 && threadIdx.x == 0 ? 1U : 0U, opens     ? first
                                                        : low > 0 ? detail::min(offsets[low - 1], first)
                                                                  : 0};
  if (high - low <= 4 * Tile::size) {
    heads.flags |= shared.scatter(offsets, low, high, first);
    return heads;
  }
  // Nearly all of the segments are empty, and their offsets not worth reading.
  TILE_NO_UNROLL
  for (int i = 0; i < Tile::items; ++i) {
    const Index at = first + threadIdx.x * Tile::items + i;
    low = offsets.lower_bound(at, low, high);
    heads.flags |= low < high && offsets[low] == at ? 1U << i : 0;
  }
  return heads;
}

/// x and out are taken row by row as one sequence each. `length` is that of a fixed segment.
/// A tile that waits for its prefix loads nothing, so each prefetches the one that lies `ahead` elements further on.
template <class Op, Segments segments, bool exclusive, class Offset, class... Extras>
__global__ void __launch_bounds__(256)
    scan(Tensor<const typename Op::Element> x, Tensor<typename Op::Result> out, u64* tile_states, Index length,
         Tensor<const Offset, 1> list, const Index* partitions, Index ahead, typename Op::TermKind /*unused*/,
         Extras... extras) {
  using Value = typename Op::Value;
  using Tile = BlockedTile<typename Op::Element, typename Op::Result>;
  __shared__ Tile tile;
  follow_previous_kernel();

  // The head flags are found while the tile loads.
  const Index first = Index{blockIdx.x} * Tile::size;
  tile.load_async({x}, first);
  Tile::prefetch({x}, first + ahead);
  Heads heads{first == 0 && threadIdx.x == 0 ? 1U : 0U, 0};
  if constexpr (segments == Segments::fixed) heads = heads_of_fixed_segments<Tile>(first, length);
  if constexpr (segments == Segments::by_offsets) {
    heads = heads_from_offsets<Tile>(first, SegmentOffsets<Offset>{list, x.cols()}, partitions[blockIdx.x],
                                     partitions[blockIdx.x + 1]);
  }
  const auto is_head = [&](int i) { return (heads.flags >> i & 1) != 0; };
  Value running = Op::identity();
  const auto advance = [&](auto element, bool restarts) {
    const Value value = Op::transform(element, 0, extras...);
    running = restarts ? value : Op::combine(running, value);
  };

  // Upsweep: reduce each thread's items, scan those across the block, and look back for the earlier tiles.
  tile.wait();
  tile.template for_each_item<false>([&](auto element, int i) { advance(element, i == 0 || is_head(i)); });
  const auto [thread_prefix, aggregate] = block_scan<Op, Tile::threads>(running, heads.flags != 0);
  const Value tile_prefix =
      LookBack<Op>{tile_states}.exclusive_prefix(static_cast<u32>(heads.segment_start / Tile::size), aggregate);

  // Downsweep: scan each thread's items from its prefix.
  running = thread_prefix.has_head ? thread_prefix.value : Op::combine(tile_prefix, thread_prefix.value);
  tile.template for_each_item<true>([&](auto element, int i) {
    const Value earlier = running;
    advance(element, is_head(i));
    return Op::finalize(exclusive ? earlier : running, 0, exclusive && is_head(i));
  });
  tile.store({out}, first);
}

}  // namespace tilemint::kernels
