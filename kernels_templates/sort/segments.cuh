// Deals the rows or the segments of a sort out to blocks.
#pragma once

#include "sort/config.cuh"
#include "threads/offsets.cuh"

namespace tilemint::kernels {

/// The segment that holds an element, given that the first offset beyond it is from `low` to `high`. The elements
/// before the first offset are a segment, and so are those from the last one on.
template <class Offset>
TILE_INLINE SegmentAtWindow segment_of(const SegmentOffsets<Offset>& offsets, Index element, Index low, Index high) {
  const Index next = offsets.lower_bound(element + 1, low, high);
  return {next > 0 ? offsets[next - 1] : 0, next < offsets.count() ? offsets[next] : offsets.elements, next};
}

/// `is_bad` starts as zero, and is set if the offsets decrease. The later kernels then do nothing.
template <class Offset>
__global__ void __launch_bounds__(128)
    find_segments(Tensor<const Offset, 1> list, Index elements, void* windows, u32* is_bad, Tensor<u64, 1> faults) {
  follow_previous_kernel();
  const SegmentOffsets<Offset> offsets{list, elements};
  const Index window = Index{blockIdx.x} * blockDim.x + threadIdx.x;
  if (window * window_size < elements)
    static_cast<SegmentAtWindow*>(windows)[window] = segment_of(offsets, window * window_size, 0, list.cols());
  if (const Index bad = offsets.find_decrease(); bad > 0) {
    *is_bad = 1;
    *faults.data = Fault{Fault::sort_offsets, static_cast<u32>(bad), 0}.word();
  }
}

/// The piece of a row, or of a long segment, that a block of the radix sort takes.
struct Chunk {
  Index row = 0;
  Index begin = 0;  ///< Of the segment in its row.
  Index first = 0;  ///< Of the piece in its segment.
  Index count = 0;
  u32 segment = 0;  ///< A number that no other has.

  /// Without `windows`, each row has `in_row` pieces. Consecutive pieces of a segment go to consecutive blocks.
  TILE_INLINE Chunk(Index cols, u32 in_row, Index size, const void* windows, const u32* is_bad) {
    Index length = cols;
    if (windows == nullptr) {
      segment = blockIdx.x / in_row;
      row = segment;
      first = blockIdx.x % in_row * size;
    } else {
      const SegmentAtWindow own = static_cast<const SegmentAtWindow*>(windows)[blockIdx.x];
      begin = own.begin;
      length = *is_bad == 0 && own.end - begin > window_size ? own.end - begin : 0;
      segment = static_cast<u32>(ceil_div(begin, window_size));
      first = (blockIdx.x - segment) * size;
    }
    count = detail::min(length - first, size);
  }

  /// Where the segment starts.
  template <class T>
  TILE_INLINE T* start_in(const Tensor<T>& tensor) const {
    return tensor.data + row * tensor.strides[0] + begin * tensor.strides[1];
  }
};

}  // namespace tilemint::kernels
