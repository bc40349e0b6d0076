// The top k of a row, for a k that fits a block's shared memory.
//
// A long row is read once: a sample gives a threshold, a filter keeps the few ranks that reach it, and one block
// chooses among those. If the sample misled, so that there are too few or too many, that block chooses from the whole
// row.
#pragma once

#include "top_k/ranks.cuh"

namespace tilemint::kernels {

template <class Rank>
struct alignas(32) Sieve {
  Rank threshold;
  u64 kept;
};

template <class R, int threads>
struct Chooser {
  using Rank = typename R::Rank;
  using Tally = typename R::Tally;
  static constexpr int capacity = detail::min<int>(4 * threads, 32768 / sizeof(Rank));
  static constexpr int digit_bits = threads < 256 ? 8 : 11;
  static constexpr int own_bins = (1 << digit_bits) / threads;

  union {
    Tally bins[1 << digit_bits];
    Rank ranks[capacity];
  };
  u32 digit;
  Tally above;
  Tally within;
  u32 gathered;

  /// Leaves the k greatest of source(0), ..., source(count - 1) at the start of `ranks`, in order.
  template <class Source>
  TILE_INLINE void choose(Source source, Index count, u32 k, int bits) {
    // Digits of a floor are fixed, from the top, until the ranks that reach it are few enough to sort.
    const Index few = detail::min<Index>(detail::max<u32>(2U << detail::bit_width(k - 1), threads), capacity);
    Rank floor = 0;
    Index certain = 0;
    for (Index left = count; left > few && bits > 0;) {
      const int width = detail::min(bits, digit_bits);
      bits -= width;
      for (int i = threadIdx.x; i < 1 << digit_bits; i += threads) bins[i] = 0;
      __syncthreads();
      each(source, count, [&](Rank rank) {
        const Rank bin = (rank - floor) >> bits;
        if (bin < 1U << width) atomicAdd(&bins[static_cast<u32>(bin)], Tally{1});
      });
      __syncthreads();
      find_digit(k - certain);
      floor |= Rank{digit} << bits;
      certain += above;
      left = certain + within;
    }
    if (threadIdx.x == 0) gathered = 0;
    __syncthreads();
    each(source, count, [&](Rank rank) {
      if (rank >= floor) ranks[detail::min<u32>(atomicAdd(&gathered, 1U), capacity - 1)] = rank;
    });
    __syncthreads();
    sort_in_block(ranks, clamp<u32>(gathered, 1, capacity));
  }

 private:
  template <class Source, class F>
  TILE_INLINE static void each(Source source, Index count, F f) {
    constexpr int batch = 64 / sizeof(Rank);
    for (Index first = threadIdx.x; first < count; first += batch * threads) {
      Rank loaded[batch];
      TILE_UNROLL
      for (int i = 0; i < batch; ++i) loaded[i] = source(detail::min(first + i * threads, count - 1));
      TILE_UNROLL
      for (int i = 0; i < batch; ++i) {
        if (first + i * threads < count) f(loaded[i]);
      }
    }
  }

  /// The bin that holds the wanted-th greatest.
  TILE_INLINE void find_digit(Tally wanted) {
    const int top = (1 << digit_bits) - 1 - threadIdx.x * own_bins;
    Tally own = 0;
    for (int i = 0; i < own_bins; ++i) own += bins[top - i];
    Tally before = scan_block<Count<Tally>, threads>(own).before.value;
    for (int i = 0; i < own_bins; before += bins[top - i++]) {
      if (before >= wanted || before + bins[top - i] < wanted) continue;
      digit = top - i;
      above = before;
      within = bins[top - i];
    }
    __syncthreads();
  }
};

/// Without a `capacity`, there was no filter.
template <class R, int threads>
__global__ void __launch_bounds__(threads, 1024 / threads)
    choose_top(Tensor<const typename R::Element> x, bool largest, Tensor<typename R::Element> values,
               Tensor<typename R::Position> indices, const void* sieves, const void* kept, Index capacity) {
  using Rank = typename R::Rank;
  __shared__ Chooser<R, threads> chooser;
  follow_previous_kernel();
  const auto k = static_cast<u32>(values.cols());
  for (Index row = blockIdx.x; row < x.rows(); row += gridDim.x) {
    const R ranking(x, row, largest);
    const int bits = R::key_bits + ranking.index_bits;
    const Index count = capacity > 0 ? static_cast<const Sieve<Rank>*>(sieves)[row].kept : 0;
    if (count >= k && count <= capacity) {
      chooser.choose([&](Index i) { return static_cast<const Rank*>(kept)[row * capacity + i]; }, count, k, bits);
    } else {
      chooser.choose(ranking, x.cols(), k, bits);
    }
    for (u32 i = threadIdx.x; i < k; i += threads)
      ranking.emit(ranking.index_of(chooser.ranks[i]), values, indices, row, i);
    __syncthreads();
  }
}

TILE_INLINE u32 scrambled(u32 number) {
  number = (number ^ number >> 15 ^ 0x5BD1E995U) * 0x9E3779B1U;
  number = (number ^ number >> 16) * 0x85EBCA6BU;
  return number ^ number >> 13;
}

/// A row gives one sample from every `spacing`, a power of two. They are dealt to `slots` in rounds, each to another
/// slot than its neighbours, as sorted data needs. This is a slot's best in the rounds `round`, `round + step`, ...
template <class R>
TILE_INLINE auto best_sample(const R& ranking, u32 spacing, u32 slot, u32 slots, u32 round, u32 step) {
  const auto samples = static_cast<u32>(ranking.cols / spacing);
  typename R::Rank best = 0;
#pragma unroll 8
  for (u32 first = round * slots; first < samples; first += step * slots) {
    const u32 sample = first + ((slot + scrambled(~first)) & (slots - 1));
    const auto rank = ranking(Index{detail::min(sample, samples - 1)} * spacing + (scrambled(sample) & (spacing - 1)));
    best = sample < samples ? detail::max(best, rank) : best;
  }
  return best;
}

template <class Rank>
struct Best {
  using Value = Rank;
  TILE_INLINE static Rank combine(Rank a, Rank b) { return detail::max(a, b); }
};

/// For more samples than one block reads quickly: a warp for each of a row's 1024 slots leaves its best in `kept`.
template <class R>
__global__ void __launch_bounds__(256)
    survey_top(Tensor<const typename R::Element> x, bool largest, u32 spacing, void* kept, Index capacity) {
  using Rank = typename R::Rank;
  follow_previous_kernel();
  const u32 row = blockIdx.x / 128;
  const u32 slot = blockIdx.x % 128 * 8 + threadIdx.x / 32;
  const Rank best = fold_lanes<Best<Rank>>(best_sample(R(x, row, largest), spacing, slot, 1024, lane_index(), 32));
  if (lane_index() == 0) static_cast<Rank*>(kept)[row * capacity + slot] = best;
}

/// A block for each row, with a thread for each slot. The threshold is number `place` among the slots' bests.
template <class R, bool surveyed>
__global__ void __launch_bounds__(1024) sample_top(Tensor<const typename R::Element> x, bool largest, u32 spacing,
                                                   u32 place, void* sieves, const void* kept, Index capacity) {
  using Rank = typename R::Rank;
  __shared__ Rank bests[1024];
  follow_previous_kernel();
  bests[threadIdx.x] = surveyed ? static_cast<const Rank*>(kept)[blockIdx.x * capacity + threadIdx.x]
                                : best_sample(R(x, blockIdx.x, largest), spacing, threadIdx.x, blockDim.x, 0, 1);
  sort_in_block(bests, blockDim.x);
  if (threadIdx.x == 0) static_cast<Sieve<Rank>*>(sieves)[blockIdx.x] = {bests[place], 0};
}

/// A block takes 4096 elements. With `aligned`, rows are dense and start at multiples of 16 bytes.
template <class R, bool aligned>
__global__ void __launch_bounds__(256)
    filter_top(Tensor<const typename R::Element> x, bool largest, u32 tiles, void* sieves, void* kept, Index capacity) {
  using T = typename R::Element;
  using Rank = typename R::Rank;
  constexpr int items = 16;
  constexpr int run = aligned ? 16 / sizeof(T) : 1;
  follow_previous_kernel();
  const u32 row = blockIdx.x / tiles;
  const R ranking(x, row, largest);
  const Index first = Index{blockIdx.x - row * tiles} * 256 * items + threadIdx.x * run;
  const auto offset_of = [](int item) { return item / run * 256 * run + item % run; };
  const auto distance_to = [&](Index index) { return static_cast<int>(clamp<Index>(index - first, -1, 256 * items)); };
  const int left = distance_to(x.cols());

  Vector<T, run> loaded[items / run];
  if (aligned && left > offset_of(items - 1)) {
    TILE_UNROLL
    for (int i = 0; i < items; i += run)
      loaded[i / run] = *reinterpret_cast<const Vector<T, run>*>(ranking.data + first + offset_of(i));
  } else {
    TILE_UNROLL
    for (int i = 0; i < items; ++i)
      loaded[i / run].at[i % run] = offset_of(i) < left ? ranking.data[(first + offset_of(i)) * ranking.stride] : T{};
  }
  Sieve<Rank>& sieve = static_cast<Sieve<Rank>*>(sieves)[row];
  const auto bar = static_cast<typename R::Key>(sieve.threshold >> ranking.index_bits);
  const int last_tie = distance_to(ranking.index_of(sieve.threshold));
  const auto key_at = [&](int i) { return ranking.key(loaded[i / run].at[i % run]); };
  u32 passing = 0;
  TILE_UNROLL
  for (int i = 0; i < items; ++i) passing |= key_at(i) >= bar ? 1U << i : 0;
  if (!__any_sync(~0U, passing != 0)) return;
  TILE_UNROLL
  for (int i = 0; i < items; ++i)
    passing &= offset_of(i) >= left || (offset_of(i) > last_tie && key_at(i) == bar) ? ~(1U << i) : ~0U;
  if (!__any_sync(~0U, passing != 0)) return;

  int through = __popc(passing);
  TILE_UNROLL
  for (int distance = 1; distance < 32; distance *= 2) {
    const int earlier = from_earlier_lane(through, distance);
    through += lane_index() >= distance ? earlier : 0;
  }
  const u64 start = from_lane(lane_index() == 31 ? atomicAdd(&sieve.kept, static_cast<u64>(through)) : 0, 31);
  if (start + through > capacity) return;
  Rank* to = static_cast<Rank*>(kept) + (row * capacity + start + through - __popc(passing));
  TILE_UNROLL
  for (int i = 0; i < items; ++i) {
    if ((passing >> i & 1) != 0) *to++ = ranking.rank(key_at(i), first + offset_of(i));
  }
}

}  // namespace tilemint::kernels
