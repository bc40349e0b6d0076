// Reduces segments by offsets. Elements and bounds are merged into one sequence, which is cut into equal tiles, so no
// tile has more work than another whatever the segments' lengths.
#pragma once

#include "threads/offsets.cuh"
#include "threads/operators.cuh"
#include "threads/stage.cuh"

namespace tilemint::kernels {

/// Finishes the segments that lie within one tile. `opening` gets the fold of a tile's elements before its first bound,
/// and `closing` of those after its last. `step` leaves a Stage room to start at an aligned address.
/// Offsets that decrease break this merge. Then it sets the word after `firsts`, and leaves all to join_segments.
template <class Op, class Offset, class... Extras>
__global__ void __launch_bounds__(256)
    reduce_segments(Tensor<const typename Op::Element> x, Tensor<const Offset, 1> list, Tensor<typename Op::Result> out,
                    Index step, Index* firsts, void* opening, void* closing, typename Op::TermKind /*unused*/,
                    Extras... extras) {
  using Value = typename Op::Value;
  using Tile = Stage<typename Op::Element, Value>;
  __shared__ Tile stage;
  __shared__ Heads<Tile> heads;
  __shared__ Value carries[Tile::threads];
  follow_previous_kernel();

  const Offsets<Offset> bounds{list, x.cols()};
  const Index low = firsts[blockIdx.x];
  const Index next = firsts[blockIdx.x + 1];
  const Index high = clamp(next, low, low + step);
  const Index begin = clamp<Index>(blockIdx.x * step - low, 0, x.cols());
  const Index end = detail::min(begin + step - (high - low), x.cols());
  const Index first = begin - detail::misalignment_of(x.data, begin);
  if (begin < end) stage.start_filling({x}, first);
  const u32 own_heads = heads.find(bounds, low, high, first) | (threadIdx.x == 0 ? 1U << (begin - first) : 0);

  stage.wait();
  Value running = Op::identity();
  stage.template walk<true>([&](auto element, int i) {
    const Value value = Op::take(element, first + threadIdx.x * Tile::items + i, extras...);
    return running = i == 0 || (own_heads >> i & 1) != 0 ? value : Op::combine(running, value);
  });
  carries[threadIdx.x] = scan_block<Op, Tile::threads>(running, own_heads != 0).before.value;
  __syncthreads();

  const auto fold_of = [&](Index from, Index to) {
    const auto place = [&](Index at) { return static_cast<u32>(clamp(at, begin, end) - first); };
    if (place(from) >= place(to)) return Op::identity();
    const u32 owner = (place(to) - 1) / Tile::items;
    const Value own = stage.output(place(to) - 1);
    return place(from) < owner * Tile::items ? Op::combine(carries[owner], own) : own;
  };
  bool decreases = high < next;
#pragma unroll 2
  for (Index j = low + 1 + threadIdx.x; j < high; j += Tile::threads) {
    const Index from = bounds[j - 1];
    const Index to = bounds[j];
    decreases |= to < from;
    out.data[(j - 1) * out.strides[0]] = Op::finish(fold_of(from, to), from, from >= to);
  }
  if (threadIdx.x == Tile::threads - 1) {
    if (low < high) static_cast<Value*>(opening)[blockIdx.x] = fold_of(begin, bounds[low]);
    static_cast<Value*>(closing)[blockIdx.x] = fold_of(low < high ? bounds[high - 1] : begin, end);
    decreases |= 0 < low && low < high && bounds[low] < bounds[low - 1];
  }
  if (decreases) firsts[gridDim.x + 1] = 1;
}

/// A warp for each segment, and a stretch of it for each lane. That is slow, but holds for segments that overlap.
template <class Op, class Offset, class... Extras>
TILE_INLINE void reduce_each_segment(Tensor<const typename Op::Element> x, const Offsets<Offset>& bounds,
                                     Tensor<typename Op::Result> out, Extras... extras) {
  const Index warps = Index{gridDim.x} * blockDim.x / 32;
  TILE_NO_UNROLL
  for (Index j = (Index{blockIdx.x} * blockDim.x + threadIdx.x) / 32; j + 1 < bounds.count(); j += warps) {
    const Index from = bounds[j];
    const Index to = detail::max(bounds[j + 1], from);
    const Index each = ceil_div(to - from, 32);
    const Index first = from + lane_index() * each;
    auto total = Op::identity();
    TILE_NO_UNROLL
    for (Index i = first; i < detail::min(first + each, to); ++i)
      total = Op::combine(total, Op::take(x.data[i * x.strides[1]], i, extras...));
    total = fold_lanes<Op>(total);
    if (lane_index() == 0) out.data[j * out.strides[0]] = Op::finish(total, from, from == to);
  }
}

/// A thread for each tile finishes the segment that began in an earlier one. Its warp helps with a long one.
template <class Op, class Offset, class... Extras>
__global__ void __launch_bounds__(128)
    join_segments(Tensor<const typename Op::Element> x, Tensor<const Offset, 1> list, Tensor<typename Op::Result> out,
                  Index step, const Index* firsts, const void* opening, const void* closing, u32 tiles,
                  Extras... extras) {
  using Value = typename Op::Value;
  follow_previous_kernel();
  const Offsets<Offset> bounds{list, x.cols()};
  const u32 tile = blockIdx.x * blockDim.x + threadIdx.x;
  const Index j = tile < tiles ? firsts[tile] : 0;
  if (firsts[tiles + 1] != 0) return reduce_each_segment<Op>(x, bounds, out, extras...);
  const bool has_one = j > 0 && j < firsts[tile + 1];
  const Index from = has_one ? bounds[j - 1] : 0;
  const u32 span = has_one ? tile - static_cast<u32>(detail::min<Index>((from + j - 1) / step, tile)) : 0;
  const auto* const ends = static_cast<const Value*>(closing);

  constexpr u32 few = 16;
  Value total = fold_share<Op>(ends + (tile - span), span <= few ? span : 0, 0, 1);
  for (u32 waiting = __ballot_sync(~0U, span > few); waiting != 0; waiting &= waiting - 1) {
    const int lane = __ffs(waiting) - 1;
    const Value part = fold_share<Op>(ends + from_lane(tile - span, lane), from_lane(span, lane), lane_index(), 32);
    const Value all = from_lane(fold_lanes<Op>(part), 0);
    if (lane == lane_index()) total = all;
  }
  if (!has_one) return;
  total = Op::combine(total, static_cast<const Value*>(opening)[tile]);
  out.data[(j - 1) * out.strides[0]] = Op::finish(total, from, from >= bounds[j]);
}

}  // namespace tilemint::kernels
