// A scan in one pass over memory. A tile waits in shared memory for its prefix, so that many can wait at once.
#pragma once

#include "scan/tree.cuh"
#include "threads/offsets.cuh"
#include "threads/operators.cuh"
#include "threads/stage.cuh"

namespace tilemint::kernels {

enum class Segments { one, fixed, by_offsets };

/// Where segments begin among a thread's items, and where the segment of the tile's first element began.
struct Beginnings {
  u32 heads;
  Index earlier;
};

template <class Tile>
TILE_INLINE Beginnings fixed_beginnings(Index first, u64 length) {
  const u64 past = first % length;
  const u64 own = past + threadIdx.x * Tile::items;
  u32 heads = 0;
  for (u64 at = length - 1 - (own + length - 1) % length; at < Tile::items; at += length) heads |= 1U << at;
  return {heads, first - static_cast<Index>(past)};
}

template <class Tile, class Offset>
TILE_INLINE Beginnings listed_beginnings(Index first, const Offsets<Offset>& bounds, Index low, Index high) {
  __shared__ Heads<Tile> shared;
  const bool opens = low < bounds.count() && bounds[low] == first;
  Beginnings found{first == 0 && threadIdx.x == 0 ? 1U : 0U, opens     ? first
                                                             : low > 0 ? detail::min(bounds[low - 1], first)
                                                                       : 0};
  if (high - low <= 4 * Tile::size) {
    found.heads |= shared.find(bounds, low, high, first);
    return found;
  }
  // Nearly all of them are empty, and not worth reading.
  TILE_NO_UNROLL
  for (int i = 0; i < Tile::items; ++i) {
    const Index at = first + threadIdx.x * Tile::items + i;
    low = bounds.first_reaching(at, low, high);
    found.heads |= low < high && bounds[low] == at ? 1U << i : 0;
  }
  return found;
}

/// x and out are taken row by row as one sequence each. `length` is that of a fixed segment.
/// A tile that waits for its prefix loads nothing, so each prefetches the one that lies `ahead` elements further on.
template <class Op, Segments segments, bool exclusive, class Offset, class... Extras>
__global__ void __launch_bounds__(256) scan(Tensor<const typename Op::Element> x, Tensor<typename Op::Result> out,
                                            u64* tree, Index length, Tensor<const Offset, 1> list, const Index* firsts,
                                            Index ahead, typename Op::TermKind /*unused*/, Extras... extras) {
  using Value = typename Op::Value;
  using Tile = Stage<typename Op::Element, typename Op::Result>;
  __shared__ Tile stage;
  follow_previous_kernel();

  const Index first = Index{blockIdx.x} * Tile::size;
  stage.start_filling({x}, first);
  Tile::prefetch({x}, first + ahead);
  Beginnings found{first == 0 && threadIdx.x == 0 ? 1U : 0U, 0};
  if constexpr (segments == Segments::fixed) found = fixed_beginnings<Tile>(first, length);
  if constexpr (segments == Segments::by_offsets)
    found = listed_beginnings<Tile>(first, Offsets<Offset>{list, x.cols()}, firsts[blockIdx.x], firsts[blockIdx.x + 1]);
  const auto is_head = [&](int i) { return (found.heads >> i & 1) != 0; };

  Value running = Op::identity();
  const auto advance = [&](auto element, bool afresh) {
    const Value value = Op::take(element, 0, extras...);
    running = afresh ? value : Op::combine(running, value);
  };
  stage.wait();
  stage.template walk<false>([&](auto element, int i) { advance(element, i == 0 || is_head(i)); });
  const auto [before, all] = scan_block<Op, Tile::threads>(running, found.heads != 0);
  const Value prefix = Tree<Op>{tree}.exchange(static_cast<u32>(found.earlier / Tile::size), all);

  running = before.has_head ? before.value : Op::combine(prefix, before.value);
  stage.template walk<true>([&](auto element, int i) {
    const Value earlier = running;
    advance(element, is_head(i));
    return Op::finish(exclusive ? earlier : running, 0, exclusive && is_head(i));
  });
  stage.drain({out}, first);
}

}  // namespace tilemint::kernels
