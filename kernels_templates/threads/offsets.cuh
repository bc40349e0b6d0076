// Segments whose offsets are on the device. Nothing here trusts them to be in order.
#pragma once

#include "fault.cuh"
#include "threads/collectives.cuh"

namespace tilemint::kernels {

/// Offset j is where segment j begins, and segment j - 1 ends.
template <class Offset>
struct SegmentOffsets {
  Tensor<const Offset, 1> list;
  Index elements;

  TILE_INLINE Index count() const { return list.cols(); }
  TILE_INLINE Index operator[](Index j) const { return clamp<Index>(list.data[j * list.strides[0]], 0, elements); }

  /// The first j in [low, high) for which offset j + weight * j reaches the goal, or else `high`. With a weight of 1
  /// this is the merge path's search along the diagonal `goal`.
  TILE_INLINE Index lower_bound(Index goal, Index low, Index high, Index weight = 0) const {
    while (low < high) {
      const Index middle = low + (high - low) / 2;
      const bool reaches = (*this)[middle] + weight * middle >= goal;
      low = reaches ? low : middle + 1;
      high = reaches ? middle : high;
    }
    return low;
  }

  /// The threads of a grid share the offsets out. Each gets the number of one that is less than the one before, or 0.
  TILE_INLINE Index find_decrease() const {
    Index bad = 0;
#pragma unroll 4
    for (Index j = Index{blockIdx.x} * blockDim.x + threadIdx.x + 1; j < count(); j += Index{gridDim.x} * blockDim.x)
      bad = (*this)[j] < (*this)[j - 1] ? j : bad;
    return bad;
  }
};

/// partitions[t] becomes the number of tile t's first offset, and partitions[count] zero. A tile has `tile_size`
/// elements, or with a weight of 1, elements and offsets. With `faults`, it reports offsets that decrease.
template <class Offset>
__global__ void partition_offsets(Tensor<const Offset, 1> list, Index elements, Index tile_size, Index weight,
                                  Index* partitions, Index count, Tensor<u64, 1> faults) {
  follow_previous_kernel();
  const Index tile = Index{blockIdx.x} * blockDim.x + threadIdx.x;
  const SegmentOffsets<Offset> offsets{list, elements};
  if (tile < count) partitions[tile] = offsets.lower_bound(tile * tile_size, 0, list.cols(), weight);
  if (tile == 0) partitions[count] = 0;
  const Index bad = faults.cols() == 0 ? 0 : offsets.find_decrease();
  if (bad > 0) *faults.data = Fault{Fault::scan_offsets, static_cast<u32>(bad), 0}.word();
}

/// A bit for each element of a BlockedTile, which is set if a segment begins there.
template <class Tile>
struct HeadFlags {
  u32 words[Tile::threads];

  /// From the offsets [low, high). The tile's first element is `first`. Every thread calls it, and gets its own bits.
  template <class Offset>
  TILE_INLINE u32 scatter(const SegmentOffsets<Offset>& offsets, Index low, Index high, Index first) {
    words[threadIdx.x] = 0;
    __syncthreads();
#pragma unroll 2
    for (Index j = low + threadIdx.x; j < high; j += Tile::threads) {
      const u64 at = offsets[j] - first;
      if (at < Tile::size) atomicOr(&words[at / Tile::items], 1U << at % Tile::items);
    }
    __syncthreads();
    return words[threadIdx.x];
  }
};

}  // namespace tilemint::kernels
