// Folds and scans across the threads of a warp or a block, for kernels that are written at the thread level.
//
// An `Op` has a type Value, identity(), and an associative combine(earlier, later). Everything here keeps the order
// of the threads, and always groups them in the same way.
#pragma once

#include "tile/tile.cuh"

namespace tilemint::kernels {

using namespace tile;
using detail::bit_cast;
using detail::clamp;
using detail::conditional_t;
using detail::follow_previous_kernel;
using detail::Vector;
using detail::Widened;

TILE_INLINE int lane_index() { return static_cast<int>(threadIdx.x % 32); }
TILE_INLINE int warp_index() { return static_cast<int>(threadIdx.x / 32); }

/// Applies a shuffle to each word of a value.
template <class T, class Shuffle>
TILE_INLINE T by_words(T value, Shuffle shuffle) {
  auto words = bit_cast<Vector<u32, sizeof(T) / 4>>(value);
  TILE_UNROLL
  for (u32& word : words.at) word = shuffle(word);
  return bit_cast<T>(words);
}

template <class T>
TILE_INLINE T from_lane(T value, int lane) {
  return by_words(value, [&](u32 word) { return __shfl_sync(~0U, word, lane); });
}

template <class T>
TILE_INLINE T from_earlier_lane(T value, int distance) {
  return by_words(value, [&](u32 word) { return __shfl_up_sync(~0U, word, distance); });
}

/// The first of each `lanes` neighbours gets their fold.
template <class Op, int lanes = 32>
TILE_INLINE typename Op::Value fold_lanes(typename Op::Value value) {
  TILE_UNROLL
  for (int distance = 1; distance < lanes; distance *= 2)
    value = Op::combine(value, by_words(value, [&](u32 word) { return __shfl_down_sync(~0U, word, distance, lanes); }));
  return value;
}

/// The block's first thread gets the fold of the warps' first lanes. It is called once in a kernel.
template <class Op>
TILE_INLINE typename Op::Value fold_warps(typename Op::Value value) {
  __shared__ typename Op::Value totals[32];
  if (lane_index() == 0) totals[warp_index()] = value;
  __syncthreads();
  return fold_lanes<Op>(lane_index() < blockDim.x / 32 ? totals[lane_index()] : Op::identity());
}

/// Each of `count` threads folds its share of some values: a stretch, or if the order is free, every count-th. The one
/// that calls is number `own`.
template <class Op>
TILE_INLINE typename Op::Value fold_share(const typename Op::Value* values, u32 length, u32 own, u32 count) {
  constexpr u32 batch = 64 / sizeof *values;
  const u32 each = ceil_div(length, count);
  const u32 step = Op::commutes ? count : 1;
  const u32 end = Op::commutes ? length : detail::min(each * (own + 1), length);
  auto total = Op::identity();
  for (u32 first = Op::commutes ? own : each * own; first < end; first += batch * step) {
    typename Op::Value loaded[batch];
    TILE_UNROLL
    for (u32 i = 0; i < batch; ++i) loaded[i] = first + i * step < end ? values[first + i * step] : Op::identity();
    TILE_UNROLL
    for (const auto& value : loaded) total = Op::combine(total, value);
  }
  return total;
}

/// A fold that starts afresh at each head of a segment.
template <class Value>
struct Carry {
  Value value;
  bool has_head;
};

template <class Value>
struct Scanned {
  Carry<Value> before;  ///< Of the earlier threads.
  Carry<Value> all;
};

/// A barrier must come between two calls of it.
template <class Op, int threads>
TILE_INLINE Scanned<typename Op::Value> scan_block(typename Op::Value value, bool has_head = false) {
  using Value = typename Op::Value;
  __shared__ Carry<Value> totals[threads / 32];
  const auto then = [](Carry<Value> earlier, Carry<Value> later) {
    return later.has_head ? later : Carry<Value>{Op::combine(earlier.value, later.value), earlier.has_head};
  };
  const int lane = lane_index();
  const u32 heads = __ballot_sync(~0U, has_head) << (31 - lane);
  const int reach = detail::min(__clz(heads), lane);
  TILE_UNROLL
  for (int distance = 1; distance < 32; distance *= 2) {
    const Value earlier = from_earlier_lane(value, distance);
    if (distance <= reach) value = Op::combine(earlier, value);
  }
  if (lane == 31) totals[warp_index()] = {value, heads != 0};
  const Value earlier = from_earlier_lane(value, 1);
  __syncthreads();
  Scanned<Value> result{{Op::identity(), false}, totals[0]};
  TILE_UNROLL
  for (int warp = 1; warp < threads / 32; ++warp) {
    if (warp == warp_index()) result.before = result.all;
    result.all = then(result.all, totals[warp]);
  }
  if (lane > 0) result.before = then(result.before, {earlier, heads << 1 != 0});
  return result;
}

template <class T>
struct Count {
  using Value = T;
  TILE_INLINE static T identity() { return 0; }
  TILE_INLINE static T combine(T a, T b) { return a + b; }
};

}  // namespace tilemint::kernels
