// Radix select by many blocks, for any k. Passes over the row find the k-th key, a byte at a time from the top. One
// more counts what each part of the row contributes, and another gathers it in the row's order. A sort may follow.
#pragma once

#include "top_k/keys.cuh"

namespace tilemint::kernels {

/// The part of a row that a block of 256 threads takes. A row's `counters` start as zeros: a histogram of 256 bins for
/// each pass, and then two for each part.
template <class Row>
struct RowPart {
  static constexpr int passes = Row::key_bits / 8;
  u32 row;
  u32 number;
  Row keyed;
  u64* counters;
  Index begin;
  Index end;

  TILE_INLINE RowPart(const Tensor<const typename Row::Element>& x, bool largest, u64* all_counters, u32 parts)
      : row(blockIdx.x / parts),
        number(blockIdx.x % parts),
        keyed(x, row, largest),
        counters(all_counters + Index{row} * (256 * passes + 2 * parts)),
        begin(number * ceil_div(x.cols(), parts)),
        end(detail::min(begin + ceil_div(x.cols(), parts), x.cols())) {}

  /// How many of a part's keys are above the k-th, and how many equal it.
  TILE_INLINE u64* counts_of(u32 part) const { return counters + 256 * passes + 2 * part; }
};

/// The keys that begin with `prefix` are the candidates, and `wanted` of them belong to the top k.
template <class Key>
struct Bucket {
  Key prefix;
  u64 wanted;
};

/// Follows the k-th greatest key through the histograms of the passes so far. Every thread calls it.
template <class Key>
TILE_INLINE Bucket<Key> find_bucket(const u64* histograms, int passes, Index k) {
  __shared__ u64 found[2];
  Bucket<Key> bucket{0, static_cast<u64>(k)};
  for (int pass = 0; pass < passes; ++pass) {
    const u64 own = histograms[256 * pass + 255 - threadIdx.x];
    const u64 above = block_scan<Plus<u64>, 256>(own).prefix.value;
    if (above < bucket.wanted && above + own >= bucket.wanted) {
      found[0] = 255 - threadIdx.x;
      found[1] = above;
    }
    __syncthreads();
    bucket.prefix = bucket.prefix << 8 | static_cast<u32>(found[0]);
    bucket.wanted -= found[1];
  }
  return bucket;
}

/// Makes the histogram of the candidates' next digit; or, once the k-th key is known, each part's two counts.
template <class Row>
__global__ void __launch_bounds__(256)
    radix_histogram(Tensor<const typename Row::Element> x, bool largest, u64* counters, u32 parts, Index k, int pass) {
  __shared__ u32 bins[256];
  follow_previous_kernel();
  bins[threadIdx.x] = 0;
  const RowPart<Row> part(x, largest, counters, parts);
  const auto prefix = find_bucket<typename Row::Key>(part.counters, pass, k).prefix;
  const bool counts = pass == part.passes;
  __syncthreads();
  for (Index first = part.begin + threadIdx.x; first < part.end; first += 8 * 256) {
    typename Row::Key keys[8];
    TILE_UNROLL
    for (int i = 0; i < 8; ++i) keys[i] = part.keyed.key_at(detail::min(first + 256 * i, part.end - 1));
    TILE_UNROLL
    for (int i = 0; i < 8; ++i) {
      const auto digits = counts ? keys[i] : keys[i] >> 8 * (part.passes - 1 - pass);
      if (first + 256 * i < part.end && (counts ? digits >= prefix : digits >> 8 == prefix))
        atomicAdd(&bins[counts ? digits == prefix : digits % 256], 1U);
    }
  }
  __syncthreads();
  u64* const to = counts ? part.counts_of(part.number) : part.counters + 256 * pass;
  if (bins[threadIdx.x] > 0) atomicAdd(to + threadIdx.x, u64{bins[threadIdx.x]});
}

/// A stream compaction of the keys above the k-th, and of the first ties with it. The results are in the row's order.
template <class Row>
__global__ void __launch_bounds__(256)
    gather_selected(Tensor<const typename Row::Element> x, bool largest, Tensor<typename Row::Element> values,
                    Tensor<typename Row::Position> indices, u64* counters, u32 parts) {
  constexpr int items = 8;
  follow_previous_kernel();
  const Index k = values.cols();
  const RowPart<Row> part(x, largest, counters, parts);
  const auto kth = find_bucket<typename Row::Key>(part.counters, part.passes, k);
  const auto in_earlier_parts = [&](int kind) {
    u64 sum = 0;
    for (u32 other = threadIdx.x; other < part.number; other += 256) sum += part.counts_of(other)[kind];
    __syncthreads();
    return block_scan<Plus<u64>, 256>(sum).aggregate.value;
  };
  u64 above = in_earlier_parts(0);
  u64 equal = in_earlier_parts(1);
  for (Index first = part.begin; first < part.end; first += 256 * items) {
    const Index mine = first + threadIdx.x * items;
    typename Row::Key keys[items] = {};
    // One scan counts both kinds: keys above the k-th in the low 16 bits, and ties in the high ones.
    const auto weight = [&](int i) {
      return mine + i >= part.end || keys[i] < kth.prefix ? 0U : keys[i] > kth.prefix ? 1U : 1U << 16;
    };
    u32 both = 0;
    TILE_UNROLL
    for (int i = 0; i < items; ++i) {
      keys[i] = part.keyed.key_at(detail::min(mine + i, part.end - 1));
      both += weight(i);
    }
    __syncthreads();
    const auto [prefix, aggregate] = block_scan<Plus<u32>, 256>(both);
    both = prefix.value;
    TILE_UNROLL
    for (int i = 0; i < items; both += weight(i++)) {
      const u64 ties = equal + (both >> 16);
      const auto place = static_cast<Index>(above + both % 65536 + detail::min(ties, kth.wanted));
      if (weight(i) == 0 || (weight(i) > 1 && ties >= kth.wanted) || place >= k) continue;
      part.keyed.emit(mine + i, values, indices, part.row, place);
    }
    above += aggregate.value % 65536;
    equal += aggregate.value >> 16;
  }
}

}  // namespace tilemint::kernels
