// Sorts a block's composite keys with a few barriers, where a bitonic sort takes one for each of its many stages.
#pragma once

#include "top_k/bitonic_sort.cuh"

namespace tilemint::kernels {

template <class T>
struct Range {
  T least;
  T greatest;
};

template <class T>
struct Spanning {
  using Value = Range<T>;
  TILE_INLINE static Value identity() { return {~T{0}, 0}; }
  TILE_INLINE static Value combine(Value a, Value b) {
    return {detail::min(a.least, b.least), detail::max(a.greatest, b.greatest)};
  }
};

TILE_INLINE int significant_bits(u64 number) { return 64 - __clzll(number); }
TILE_INLINE int significant_bits(unsigned __int128 number) {
  const auto high = static_cast<u64>(number >> 64);
  return high != 0 ? 64 + significant_bits(high) : significant_bits(static_cast<u64>(number));
}

/// Like bitonic_sort(), for at most `capacity` keys that all differ. The range of the keys is cut into equal buckets,
/// and each key finds its rank by counting the greater ones in its bucket. Keys that crowd into few buckets, as they do
/// beside an outlier, get the bitonic sort.
template <int threads, int capacity, class Composite>
TILE_INLINE void bucket_sort(Composite* keys, u32 count) {
  constexpr u32 fewest_keys = 256;
  constexpr u32 most_in_bucket = 128;
  if constexpr (capacity <= fewest_keys) {
    bitonic_sort(keys, count);
  } else {
    constexpr int items = capacity / threads;
    const int bucket_bits = detail::bit_width(2U * threads - 1);
    __shared__ u32 starts[2 * threads + 1];
    __shared__ Range<Composite> range;
    if (count <= fewest_keys) return bitonic_sort(keys, count);

    const u32 thread = detail::opaque(threadIdx.x);  // or else its addresses stay in registers from row to row
    Composite own[items];
    u32 places[items];
    const auto each_item = [&](auto f) {
      TILE_UNROLL
      for (int i = 0; i < items; ++i) {
        if (const u32 at = thread + i * threads; at < count) f(own[i], places[i], at);
      }
    };
    u32* const pair = &starts[2 * thread];
    pair[0] = pair[1] = 0;
    __syncthreads();
    auto span = Spanning<Composite>::identity();
    each_item([&](Composite& key, u32 /*place*/, u32 at) {
      key = keys[at];
      span = Spanning<Composite>::combine(span, {key, key});
    });
    span = reduce_across_warps<Spanning<Composite>>(warp_reduce<Spanning<Composite>>(span));
    if (threadIdx.x == 0) range = span;
    __syncthreads();

    const Composite greatest = range.greatest;
    const int shift = detail::max(significant_bits(greatest - range.least) - bucket_bits, 0);
    const auto bucket_of = [&](Composite key) { return &starts[static_cast<u32>((greatest - key) >> shift)]; };
    each_item([&](Composite key, u32& place, u32 /*at*/) { place = atomicAdd(bucket_of(key), 1U); });
    __syncthreads();
    const u32 sizes[] = {pair[0], pair[1]};
    pair[0] = block_prefix_sum<threads>(sizes[0] + sizes[1]);
    pair[1] = pair[0] + sizes[0];
    if (threadIdx.x == 0) starts[2 * threads] = count;
    if (__syncthreads_or(detail::max(sizes[0], sizes[1]) > most_in_bucket)) return bitonic_sort(keys, count);

    each_item([&](Composite key, u32 place, u32 /*at*/) { keys[*bucket_of(key) + place] = key; });
    __syncthreads();
    // Neighbouring lanes now have keys of the same bucket, so they read the same words.
    each_item([&](Composite& key, u32& place, u32 at) {
      key = keys[at];
      const u32* const bucket = bucket_of(key);
      place = bucket[0];
      for (u32 other = bucket[0]; other < bucket[1]; ++other) place += keys[other] > key ? 1 : 0;
    });
    __syncthreads();
    each_item([&](Composite key, u32 place, u32 /*at*/) { keys[place] = key; });
    __syncthreads();
  }
}

}  // namespace tilemint::kernels
