// Segments whose bounds are on the device. Nothing here trusts them to be in order.
#pragma once

#include "fault.cuh"
#include "threads/warp.cuh"

namespace tilemint::kernels {

/// Bound j is where segment j begins, and segment j - 1 ends.
template <class Offset>
struct Offsets {
  Tensor<const Offset, 1> list;
  Index elements;

  TILE_INLINE Index count() const { return list.cols(); }
  TILE_INLINE Index operator[](Index j) const { return clamp<Index>(list.data[j * list.strides[0]], 0, elements); }

  /// The first j from `low` on, and below `high`, for which bound j + weight * j reaches the goal; or else `high`.
  TILE_INLINE Index first_reaching(Index goal, Index low, Index high, Index weight = 0) const {
    while (low < high) {
      const Index middle = low + (high - low) / 2;
      const bool reaches = (*this)[middle] + weight * middle >= goal;
      low = reaches ? low : middle + 1;
      high = reaches ? middle : high;
    }
    return low;
  }
};

/// Finds each tile's first bound. A tile has `step` elements; with a weight of 1, so many elements and bounds together.
/// It clears the word after the last tile's. With `faults`, it reports offsets that decrease.
template <class Offset>
__global__ void find_first_bounds(Tensor<const Offset, 1> list, Index elements, Index step, Index weight, Index* firsts,
                                  Index count, Tensor<u64, 1> faults) {
  follow_previous_kernel();
  const Index tile = Index{blockIdx.x} * blockDim.x + threadIdx.x;
  const Offsets<Offset> bounds{list, elements};
  if (tile < count) firsts[tile] = bounds.first_reaching(tile * step, 0, list.cols(), weight);
  if (tile == 0) firsts[count] = 0;
  if (faults.cols() == 0) return;
  Index bad = 0;
#pragma unroll 4
  for (Index j = tile + 1; j < list.cols(); j += Index{gridDim.x} * blockDim.x)
    bad = bounds[j] < bounds[j - 1] ? j : bad;
  if (bad > 0) *faults.data = Fault{Fault::scan_offsets, static_cast<u32>(bad), 0}.word();
}

/// A bit for each element of a Stage, which is set if a segment begins there.
template <class AStage>
struct Heads {
  u32 words[AStage::threads];

  /// From the bounds [low, high). The stage's first element is `first`. Every thread calls it, and gets its own bits.
  template <class Offset>
  TILE_INLINE u32 find(const Offsets<Offset>& bounds, Index low, Index high, Index first) {
    words[threadIdx.x] = 0;
    __syncthreads();
#pragma unroll 2
    for (Index j = low + threadIdx.x; j < high; j += AStage::threads) {
      const u64 at = bounds[j] - first;
      if (at < AStage::size) atomicOr(&words[at / AStage::items], 1U << at % AStage::items);
    }
    __syncthreads();
    return words[threadIdx.x];
  }
};

}  // namespace tilemint::kernels
