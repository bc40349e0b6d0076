// A segmented reduction by merge path. Elements and offsets are merged into one sequence, which is cut into equal
// tiles, so no tile has more work than another whatever the segments' lengths.
//
//   partition_offsets   finds where the path crosses each tile's diagonal
//   reduce_segments     reduces the segments that lie within one tile
//   fix_up_segments     reduces those that span tiles
#pragma once

#include "reduce/operators.cuh"
#include "threads/blocked_tile.cuh"
#include "threads/offsets.cuh"

namespace tilemint::kernels {

/// `leading` gets the reduction of a tile's elements before its first offset, and `carry_out` of those after its last.
/// `tile_size` leaves a BlockedTile room to start at an aligned address.
/// Offsets that decrease break the merge. Then it sets the word after `partitions`, and leaves all to fix_up_segments.
template <class Op, class Offset, class... Extras>
__global__ void __launch_bounds__(256)
    reduce_segments(Tensor<const typename Op::Element> x, Tensor<const Offset, 1> list, Tensor<typename Op::Result> out,
                    Index tile_size, Index* partitions, void* leading, void* carry_out,
                    typename Op::TermKind /*unused*/, Extras... extras) {
  using Value = typename Op::Value;
  using Tile = BlockedTile<typename Op::Element, Value>;
  __shared__ Tile tile;
  __shared__ HeadFlags<Tile> flags;
  __shared__ Value prefixes[Tile::threads];
  follow_previous_kernel();

  // This tile's piece of the merge path has the offsets [low, high) and the elements [begin, end).
  const SegmentOffsets<Offset> offsets{list, x.cols()};
  const Index low = partitions[blockIdx.x];
  const Index next = partitions[blockIdx.x + 1];
  const Index high = clamp(next, low, low + tile_size);
  const Index begin = clamp<Index>(blockIdx.x * tile_size - low, 0, x.cols());
  const Index end = detail::min(begin + tile_size - (high - low), x.cols());
  const Index first = begin - detail::misalignment_of(x.data, begin);
  if (begin < end) tile.load_async({x}, first);
  const u32 heads = flags.scatter(offsets, low, high, first) | (threadIdx.x == 0 ? 1U << (begin - first) : 0);

  // A segmented scan, within each thread and then across them.
  tile.wait();
  Value running = Op::identity();
  tile.template for_each_item<true>([&](auto element, int i) {
    const Value value = Op::transform(element, first + threadIdx.x * Tile::items + i, extras...);
    return running = i == 0 || (heads >> i & 1) != 0 ? value : Op::combine(running, value);
  });
  prefixes[threadIdx.x] = block_scan<Op, Tile::threads>(running, heads != 0).prefix.value;
  __syncthreads();

  // A segment's reduction is the scan's value at its last element.
  const auto reduction_of = [&](Index from, Index to) {
    const auto place = [&](Index at) { return static_cast<u32>(clamp(at, begin, end) - first); };
    if (place(from) >= place(to)) return Op::identity();
    const u32 owner = (place(to) - 1) / Tile::items;
    const Value own = tile.output(place(to) - 1);
    return place(from) < owner * Tile::items ? Op::combine(prefixes[owner], own) : own;
  };
  bool decreases = high < next;
#pragma unroll 2
  for (Index j = low + 1 + threadIdx.x; j < high; j += Tile::threads) {
    const Index from = offsets[j - 1];
    const Index to = offsets[j];
    decreases |= to < from;
    out.data[(j - 1) * out.strides[0]] = Op::finalize(reduction_of(from, to), from, from >= to);
  }
  if (threadIdx.x == Tile::threads - 1) {
    if (low < high) static_cast<Value*>(leading)[blockIdx.x] = reduction_of(begin, offsets[low]);
    static_cast<Value*>(carry_out)[blockIdx.x] = reduction_of(low < high ? offsets[high - 1] : begin, end);
    decreases |= 0 < low && low < high && offsets[low] < offsets[low - 1];
  }
  if (decreases) partitions[gridDim.x + 1] = 1;
}

/// Each lane takes a contiguous chunk. That is slow, but holds for segments that overlap.
template <class Op, class Offset, class... Extras>
TILE_INLINE void reduce_warp_per_segment(Tensor<const typename Op::Element> x, const SegmentOffsets<Offset>& offsets,
                                         Tensor<typename Op::Result> out, Extras... extras) {
  const Index warps = Index{gridDim.x} * blockDim.x / 32;
  TILE_NO_UNROLL
  for (Index j = (Index{blockIdx.x} * blockDim.x + threadIdx.x) / 32; j + 1 < offsets.count(); j += warps) {
    const Index from = offsets[j];
    const Index to = detail::max(offsets[j + 1], from);
    const Index chunk = ceil_div(to - from, 32);
    const Index first = from + lane_index() * chunk;
    auto total = Op::identity();
    TILE_NO_UNROLL
    for (Index i = first; i < detail::min(first + chunk, to); ++i)
      total = Op::combine(total, Op::transform(x.data[i * x.strides[1]], i, extras...));
    total = warp_reduce<Op>(total);
    if (lane_index() == 0) out.data[j * out.strides[0]] = Op::finalize(total, from, from == to);
  }
}

/// A thread for each tile finishes the segment that began in an earlier one and ends in it.
template <class Op, class Offset, class... Extras>
__global__ void __launch_bounds__(128)
    fix_up_segments(Tensor<const typename Op::Element> x, Tensor<const Offset, 1> list, Tensor<typename Op::Result> out,
                    Index tile_size, const Index* partitions, const void* leading, const void* carry_out, u32 tiles,
                    Extras... extras) {
  using Value = typename Op::Value;
  follow_previous_kernel();
  const SegmentOffsets<Offset> offsets{list, x.cols()};
  const u32 tile = blockIdx.x * blockDim.x + threadIdx.x;
  const Index j = tile < tiles ? partitions[tile] : 0;
  if (partitions[tiles + 1] != 0) return reduce_warp_per_segment<Op>(x, offsets, out, extras...);
  const bool ends_here = j > 0 && j < partitions[tile + 1];
  const Index from = ends_here ? offsets[j - 1] : 0;
  const u32 span = ends_here ? tile - static_cast<u32>(detail::min<Index>((from + j - 1) / tile_size, tile)) : 0;

  // It reduces the carry-outs of the `span` tiles before its own. If they are many, its whole warp does.
  const auto* const carries = static_cast<const Value*>(carry_out);
  constexpr u32 few = 16;
  Value total = thread_reduce<Op>(carries + (tile - span), span <= few ? span : 0, 0, 1);
  for (u32 waiting = __ballot_sync(~0U, span > few); waiting != 0; waiting &= waiting - 1) {
    const int lane = __ffs(waiting) - 1;
    const Value own = thread_reduce<Op>(carries + shuffle(tile - span, lane), shuffle(span, lane), lane_index(), 32);
    const Value all = shuffle(warp_reduce<Op>(own), 0);
    if (lane == lane_index()) total = all;
  }
  if (!ends_here) return;
  total = Op::combine(total, static_cast<const Value*>(leading)[tile]);
  out.data[(j - 1) * out.strides[0]] = Op::finalize(total, from, from >= offsets[j]);
}

}  // namespace tilemint::kernels
