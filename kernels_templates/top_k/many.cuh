// The top k of a row, for any k. Passes over the row find the last key that belongs, a byte at a time. One more counts
// what each piece of the row contributes, and another gathers it in the row's order. A merge sort may follow.
#pragma once

#include "top_k/ranks.cuh"

namespace tilemint::kernels {

/// What a block of 256 threads knows of its piece of a row. A row's `tallies` start as zeros: 256 for each byte of a
/// key, and then two for each piece.
template <class R>
struct Selection {
  static constexpr int bytes = R::key_bits / 8;
  u32 row;
  u32 piece;
  R ranking;
  u64* tallies;
  Index begin;
  Index end;
  typename R::Key cut = 0;  ///< Its bytes that are known.
  u64 wanted;               ///< Of the elements whose keys begin with those.

  TILE_INLINE Selection(const Tensor<const typename R::Element>& x, bool largest, u64* all, u32 pieces, Index k,
                        int known)
      : row(blockIdx.x / pieces),
        piece(blockIdx.x % pieces),
        ranking(x, row, largest),
        tallies(all + Index{row} * (256 * bytes + 2 * pieces)),
        begin(piece * ceil_div(x.cols(), pieces)),
        end(detail::min(begin + ceil_div(x.cols(), pieces), x.cols())),
        wanted(k) {
    __shared__ u64 found[2];
    for (int byte = 0; byte < known; ++byte) {
      const u64 own = tallies[256 * byte + 255 - threadIdx.x];
      const u64 before = scan_block<Count<u64>, 256>(own).before.value;
      if (before < wanted && before + own >= wanted) {
        found[0] = 255 - threadIdx.x;
        found[1] = before;
      }
      __syncthreads();
      cut = cut << 8 | static_cast<u32>(found[0]);
      wanted -= found[1];
    }
  }

  /// How many of a piece's keys are above the cut, and how many equal it.
  TILE_INLINE u64* counts_of(u32 of_piece) const { return tallies + 256 * bytes + 2 * of_piece; }
};

/// Tallies the next byte of the keys; or, once all are known, the piece's own counts.
template <class R>
__global__ void __launch_bounds__(256)
    tally_top(Tensor<const typename R::Element> x, bool largest, u64* tallies, u32 pieces, Index k, int known) {
  __shared__ u32 bins[256];
  follow_previous_kernel();
  bins[threadIdx.x] = 0;
  const Selection<R> own(x, largest, tallies, pieces, k, known);
  const bool counts = known == own.bytes;
  __syncthreads();
  for (Index first = own.begin + threadIdx.x; first < own.end; first += 8 * 256) {
    typename R::Key keys[8];
    TILE_UNROLL
    for (int i = 0; i < 8; ++i) keys[i] = own.ranking.key_at(detail::min(first + 256 * i, own.end - 1));
    TILE_UNROLL
    for (int i = 0; i < 8; ++i) {
      const auto start = counts ? keys[i] : keys[i] >> 8 * (own.bytes - 1 - known);
      if (first + 256 * i < own.end && (counts ? start >= own.cut : start >> 8 == own.cut))
        atomicAdd(&bins[counts ? start == own.cut : start % 256], 1U);
    }
  }
  __syncthreads();
  u64* const to = counts ? own.counts_of(own.piece) : own.tallies + 256 * known;
  if (bins[threadIdx.x] > 0) atomicAdd(to + threadIdx.x, u64{bins[threadIdx.x]});
}

/// Writes the results; or for a sort, k `ranks` for each row.
template <class R>
__global__ void __launch_bounds__(256)
    gather_top(Tensor<const typename R::Element> x, bool largest, Tensor<typename R::Element> values,
               Tensor<typename R::Position> indices, u64* tallies, u32 pieces, bool sorts, void* ranks) {
  constexpr int items = 8;
  follow_previous_kernel();
  const Index k = values.cols();
  const Selection<R> own(x, largest, tallies, pieces, k, Selection<R>::bytes);
  const auto earlier = [&](int kind) {
    u64 sum = 0;
    for (u32 piece = threadIdx.x; piece < own.piece; piece += 256) sum += own.counts_of(piece)[kind];
    __syncthreads();
    return scan_block<Count<u64>, 256>(sum).all.value;
  };
  u64 above = earlier(0);
  u64 equal = earlier(1);
  for (Index first = own.begin; first < own.end; first += 256 * items) {
    const Index mine = first + threadIdx.x * items;
    typename R::Key keys[items] = {};
    const auto weight = [&](int i) {
      return mine + i >= own.end || keys[i] < own.cut ? 0U : keys[i] > own.cut ? 1U : 1U << 16;
    };
    u32 both = 0;
    TILE_UNROLL
    for (int i = 0; i < items; ++i) {
      keys[i] = own.ranking.key_at(detail::min(mine + i, own.end - 1));
      both += weight(i);
    }
    __syncthreads();
    const auto [before, all] = scan_block<Count<u32>, 256>(both);
    both = before.value;
    TILE_UNROLL
    for (int i = 0; i < items; both += weight(i++)) {
      const u64 ties = equal + (both >> 16);
      const auto place = static_cast<Index>(above + both % 65536 + detail::min(ties, own.wanted));
      if (weight(i) == 0 || (weight(i) > 1 && ties >= own.wanted) || place >= k) continue;
      if (sorts) {
        static_cast<typename R::Rank*>(ranks)[own.row * k + place] = own.ranking.rank(keys[i], mine + i);
      } else {
        own.ranking.emit(mine + i, values, indices, own.row, place);
      }
    }
    above += all.value % 65536;
    equal += all.value >> 16;
  }
}

inline constexpr int sorted_run = 2048;

/// A block sorts one run of a row's k ranks.
template <class R>
__global__ void __launch_bounds__(1024) sort_runs(void* ranks, Index k) {
  __shared__ typename R::Rank shared[sorted_run];
  follow_previous_kernel();
  const Index runs = ceil_div(k, sorted_run);
  const Index first = blockIdx.x % runs * sorted_run;
  auto* const own = static_cast<typename R::Rank*>(ranks) + (blockIdx.x / runs * k + first);
  const auto count = static_cast<u32>(detail::min<Index>(k - first, sorted_run));
  for (u32 i = threadIdx.x; i < count; i += blockDim.x) shared[i] = own[i];
  sort_in_block(shared, count);
  for (u32 i = threadIdx.x; i < count; i += blockDim.x) own[i] = shared[i];
}

/// Merges neighbouring runs of `width`, a power of two. Each thread finds its rank's place. The last merge writes the
/// results.
template <class R>
__global__ void __launch_bounds__(256)
    merge_runs(Tensor<const typename R::Element> x, bool largest, Tensor<typename R::Element> values,
               Tensor<typename R::Position> indices, const void* from, void* to, Index width) {
  using Rank = typename R::Rank;
  follow_previous_kernel();
  const Index k = values.cols();
  const auto tiles = static_cast<u32>(ceil_div(k, 256));
  const Index row = blockIdx.x / tiles;
  const Index i = Index{blockIdx.x % tiles} * 256 + threadIdx.x;
  if (i >= k) return;
  const Rank* const ranks = static_cast<const Rank*>(from) + row * k;
  const Rank own = ranks[i];
  const Index other = (i ^ width) & -width;
  Index greater = 0;
  for (Index step = width; step > 0; step /= 2) {
    const Index next = greater + step;
    if (next <= width && other + next <= k && ranks[other + next - 1] > own) greater = next;
  }
  const Index place = (i & ~width) + greater;
  if (2 * width < k) {
    static_cast<Rank*>(to)[row * k + place] = own;
  } else {
    const R ranking(x, row, largest);
    ranking.emit(ranking.index_of(own), values, indices, row, place);
  }
}

}  // namespace tilemint::kernels
