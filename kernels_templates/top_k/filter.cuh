// Cuts a long row down to a few candidates for block_select, in one read: a sample gives a threshold, and a filter
// keeps the composite keys that reach it.
#pragma once

#include "top_k/bitonic_sort.cuh"

namespace tilemint::kernels {

template <class Composite>
struct alignas(32) RowFilter {
  Composite threshold;
  u64 count;  ///< Of the keys that reach it, whether or not there was room for them.
};

TILE_INLINE u32 hash_of(u32 number) {
  number = (number ^ number >> 15 ^ 0x5BD1E995U) * 0x9E3779B1U;
  number = (number ^ number >> 16) * 0x85EBCA6BU;
  return number ^ number >> 13;
}

/// A row gives one sample from every `spacing`, a power of two. They are dealt to `slots` in rounds, each to another
/// slot than its neighbours, as sorted data needs. This is a slot's maximum in the rounds `round`, `round + step`, ...
template <class Row>
TILE_INLINE auto max_sample(const Row& keyed, u32 spacing, u32 slot, u32 slots, u32 round, u32 step) {
  const auto samples = static_cast<u32>(keyed.cols / spacing);
  typename Row::Composite maximum = 0;
#pragma unroll 8
  for (u32 first = round * slots; first < samples; first += step * slots) {
    const u32 sample = first + ((slot + hash_of(~first)) & (slots - 1));
    const auto key = keyed(Index{detail::min(sample, samples - 1)} * spacing + (hash_of(sample) & (spacing - 1)));
    maximum = sample < samples ? detail::max(maximum, key) : maximum;
  }
  return maximum;
}

template <class T>
struct Maximum {
  using Value = T;
  TILE_INLINE static T combine(T a, T b) { return detail::max(a, b); }
};

/// For more samples than one block reads quickly. A warp puts the maximum of one of 1024 slots into `candidates`.
template <class Row>
__global__ void __launch_bounds__(256)
    presample(Tensor<const typename Row::Element> x, bool largest, u32 spacing, void* candidates, Index capacity) {
  using Composite = typename Row::Composite;
  follow_previous_kernel();
  const u32 row = blockIdx.x / 128;
  const u32 slot = blockIdx.x % 128 * 8 + threadIdx.x / 32;
  const Composite maximum =
      warp_reduce<Maximum<Composite>>(max_sample(Row(x, row, largest), spacing, slot, 1024, lane_index(), 32));
  if (lane_index() == 0) static_cast<Composite*>(candidates)[row * capacity + slot] = maximum;
}

/// A block for each row, with a thread for each slot. The threshold has this rank, from 0, among the slots' maxima.
template <class Row, bool presampled>
__global__ void __launch_bounds__(1024)
    choose_threshold(Tensor<const typename Row::Element> x, bool largest, u32 spacing, u32 rank, void* filters,
                     const void* candidates, Index capacity) {
  using Composite = typename Row::Composite;
  __shared__ Composite maxima[1024];
  follow_previous_kernel();
  maxima[threadIdx.x] = presampled ? static_cast<const Composite*>(candidates)[blockIdx.x * capacity + threadIdx.x]
                                   : max_sample(Row(x, blockIdx.x, largest), spacing, threadIdx.x, blockDim.x, 0, 1);
  bitonic_sort(maxima, blockDim.x);
  if (threadIdx.x == 0) static_cast<RowFilter<Composite>*>(filters)[blockIdx.x] = {maxima[rank], 0};
}

/// A block takes 4096 elements. With `aligned`, rows are dense and start at multiples of 16 bytes.
template <class Row, bool aligned>
__global__ void __launch_bounds__(256) filter_candidates(Tensor<const typename Row::Element> x, bool largest, u32 tiles,
                                                         void* filters, void* candidates, Index capacity) {
  using T = typename Row::Element;
  using Composite = typename Row::Composite;
  constexpr int items = 16;
  constexpr int vector = aligned ? 16 / sizeof(T) : 1;
  follow_previous_kernel();
  const u32 row = blockIdx.x / tiles;
  const Row keyed(x, row, largest);
  const Index first = Index{blockIdx.x - row * tiles} * 256 * items + threadIdx.x * vector;
  const auto offset_of = [](int item) { return item / vector * 256 * vector + item % vector; };
  const auto distance_to = [&](Index index) { return static_cast<int>(clamp<Index>(index - first, -1, 256 * items)); };
  const int left = distance_to(x.cols());

  Vector<T, vector> loaded[items / vector];
  if (aligned && left > offset_of(items - 1)) {
    TILE_UNROLL
    for (int i = 0; i < items; i += vector)
      loaded[i / vector] = *reinterpret_cast<const Vector<T, vector>*>(keyed.data + first + offset_of(i));
  } else {
    TILE_UNROLL
    for (int i = 0; i < items; ++i)
      loaded[i / vector].at[i % vector] = offset_of(i) < left ? keyed.data[(first + offset_of(i)) * keyed.stride] : T{};
  }

  // The radix keys alone dismiss most warps. Only the others look at the row's end, and break ties by index.
  RowFilter<Composite>& filter = static_cast<RowFilter<Composite>*>(filters)[row];
  const auto threshold = static_cast<typename Row::Key>(filter.threshold >> keyed.index_bits);
  const int last_tie = distance_to(keyed.index_of(filter.threshold));
  const auto key_at = [&](int i) { return keyed.key(loaded[i / vector].at[i % vector]); };
  u32 passing = 0;
  TILE_UNROLL
  for (int i = 0; i < items; ++i) passing |= key_at(i) >= threshold ? 1U << i : 0;
  if (!__any_sync(~0U, passing != 0)) return;
  TILE_UNROLL
  for (int i = 0; i < items; ++i)
    passing &= offset_of(i) >= left || (offset_of(i) > last_tie && key_at(i) == threshold) ? ~(1U << i) : ~0U;
  if (!__any_sync(~0U, passing != 0)) return;

  // A warp-aggregated append: a scan of the lanes' counts, and one atomic.
  int inclusive = __popc(passing);
  TILE_UNROLL
  for (int distance = 1; distance < 32; distance *= 2) {
    const int earlier = shuffle_up(inclusive, distance);
    inclusive += lane_index() >= distance ? earlier : 0;
  }
  const u64 start = shuffle(lane_index() == 31 ? atomicAdd(&filter.count, static_cast<u64>(inclusive)) : 0, 31);
  if (start + inclusive > capacity) return;
  Composite* to = static_cast<Composite*>(candidates) + (row * capacity + start + inclusive - __popc(passing));
  TILE_UNROLL
  for (int i = 0; i < items; ++i) {
    if ((passing >> i & 1) != 0) *to++ = keyed.composite(key_at(i), first + offset_of(i));
  }
}

}  // namespace tilemint::kernels
