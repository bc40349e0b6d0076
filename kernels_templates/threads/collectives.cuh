// Shuffles, reductions and scans across a warp or a block, for kernels that are written at the thread level.
//
// An `Op` has a type Value, identity(), and an associative combine(earlier, later). Everything here keeps the order
// of the threads, and always groups them in the same way.
#pragma once

#include "threads/ptx.cuh"

namespace tilemint::kernels {

using detail::clamp;
using detail::conditional_t;
using detail::Widened;

TILE_INLINE int lane_index() { return static_cast<int>(threadIdx.x % 32); }
TILE_INLINE int warp_index() { return static_cast<int>(threadIdx.x / 32); }

template <class T, class Shuffle>
TILE_INLINE T shuffle_words(T value, Shuffle shuffle_word) {
  auto words = bit_cast<Vector<u32, sizeof(T) / 4>>(value);
  TILE_UNROLL
  for (u32& word : words.at) word = shuffle_word(word);
  return bit_cast<T>(words);
}

template <class T>
TILE_INLINE T shuffle(T value, int lane) {
  return shuffle_words(value, [&](u32 word) { return __shfl_sync(~0U, word, lane); });
}

template <class T>
TILE_INLINE T shuffle_up(T value, int distance) {
  return shuffle_words(value, [&](u32 word) { return __shfl_up_sync(~0U, word, distance); });
}

/// The first of each `lanes` neighbours gets their reduction.
template <class Op, int lanes = 32>
TILE_INLINE typename Op::Value warp_reduce(typename Op::Value value) {
  TILE_UNROLL
  for (int distance = 1; distance < lanes; distance *= 2) {
    const auto down = [&](u32 word) { return __shfl_down_sync(~0U, word, distance, lanes); };
    value = Op::combine(value, shuffle_words(value, down));
  }
  return value;
}

/// The block's first thread gets the reduction of the warps' first lanes. A barrier must come between two calls of it.
template <class Op>
TILE_INLINE typename Op::Value reduce_across_warps(typename Op::Value value) {
  __shared__ typename Op::Value aggregates[32];
  if (lane_index() == 0) aggregates[warp_index()] = value;
  __syncthreads();
  return warp_reduce<Op>(lane_index() < blockDim.x / 32 ? aggregates[lane_index()] : Op::identity());
}

/// Every thread gets the reduction of all, and may call it again at once.
template <class Op>
TILE_INLINE typename Op::Value block_reduce(typename Op::Value value) {
  const auto total = shuffle(reduce_across_warps<Op>(warp_reduce<Op>(value)), 0);
  __syncthreads();
  return total;
}

/// Reduces this thread's share of some values in memory: striped if the operator is commutative, and otherwise blocked.
template <class Op>
TILE_INLINE typename Op::Value thread_reduce(const typename Op::Value* values, u32 length, u32 thread, u32 threads) {
  constexpr u32 batch = 64 / sizeof *values;
  const u32 each = ceil_div(length, threads);
  const u32 step = Op::commutative ? threads : 1;
  const u32 end = Op::commutative ? length : detail::min(each * (thread + 1), length);
  auto total = Op::identity();
  for (u32 first = Op::commutative ? thread : each * thread; first < end; first += batch * step) {
    typename Op::Value loaded[batch];
    TILE_UNROLL
    for (u32 i = 0; i < batch; ++i) loaded[i] = first + i * step < end ? values[first + i * step] : Op::identity();
    TILE_UNROLL
    for (const auto& value : loaded) total = Op::combine(total, value);
  }
  return total;
}

/// The operand of a segmented scan: the reduction of some elements from their last segment head on, if they have one.
template <class Value>
struct Flagged {
  Value value;
  bool has_head;
};

template <class Value>
struct BlockScan {
  Flagged<Value> prefix;     ///< Of the earlier threads.
  Flagged<Value> aggregate;  ///< Of all.
};

/// An exclusive segmented scan, by Kogge-Stone within each warp. A barrier must come between two calls of it.
template <class Op, int threads>
TILE_INLINE BlockScan<typename Op::Value> block_scan(typename Op::Value value, bool has_head = false) {
  using Value = typename Op::Value;
  __shared__ Flagged<Value> aggregates[threads / 32];
  const auto combine = [](Flagged<Value> earlier, Flagged<Value> later) {
    return later.has_head ? later : Flagged<Value>{Op::combine(earlier.value, later.value), earlier.has_head};
  };
  const int lane = lane_index();
  const u32 heads = __ballot_sync(~0U, has_head) << (31 - lane);
  const int reach = detail::min(__clz(heads), lane);
  TILE_UNROLL
  for (int distance = 1; distance < 32; distance *= 2) {
    const Value earlier = shuffle_up(value, distance);
    if (distance <= reach) value = Op::combine(earlier, value);
  }
  if (lane == 31) aggregates[warp_index()] = {value, heads != 0};
  const Value earlier = shuffle_up(value, 1);
  __syncthreads();
  BlockScan<Value> result{{Op::identity(), false}, aggregates[0]};
  TILE_UNROLL
  for (int warp = 1; warp < threads / 32; ++warp) {
    if (warp == warp_index()) result.prefix = result.aggregate;
    result.aggregate = combine(result.aggregate, aggregates[warp]);
  }
  if (lane > 0) result.prefix = combine(result.prefix, {earlier, heads << 1 != 0});
  return result;
}

/// The sum of the earlier threads' integers. Its cost does not grow with the warps, as that of block_scan() does. A
/// barrier must come between two calls of it.
template <int threads, class T>
TILE_INLINE T block_prefix_sum(T own) {
  __shared__ T totals[32];
  T inclusive = own;
  TILE_UNROLL
  for (int distance = 1; distance < 32; distance *= 2) {
    const T earlier = shuffle_up(inclusive, distance);
    inclusive += lane_index() >= distance ? earlier : 0;
  }
  if (lane_index() == 31) totals[warp_index()] = inclusive;
  __syncthreads();
  T of_warps = lane_index() < warp_index() ? totals[lane_index()] : 0;
  TILE_UNROLL
  for (int distance = 1; distance < threads / 32; distance *= 2)
    of_warps += shuffle_words(of_warps, [&](u32 word) { return __shfl_down_sync(~0U, word, distance, 32); });
  return shuffle(of_warps, 0) + inclusive - own;
}

template <class T>
struct Plus {
  using Value = T;
  TILE_INLINE static T identity() { return 0; }
  TILE_INLINE static T combine(T a, T b) { return a + b; }
};

}  // namespace tilemint::kernels
