// What the function of a TransformLeft gives: a step's whole left operand, or a function that makes it a slice at a
// time.
#pragma once

#include "tile/register_tile.cuh"
#include "tile/shared_tile.cuh"

namespace tile::detail {

template <int first, class Made>
TILE_INLINE auto slice_from(const Made& made) {
  if constexpr (is_tile<Made>) {
    return made;
  } else {
    return made.template operator()<first>();
  }
}

template <class Made>
using SliceOf = decltype(slice_from<0>(declval<Made>()));

/// Calls f(whether it is the first, a slice of the left operand, its rows of the right one) for each slice.
template <class Made, class Right, class F>
TILE_INLINE void each_slice(const Made& made, const Right& right, F f) {
  constexpr int depth = SliceOf<Made>::cols;
  [&]<int... n>(index_sequence<n...>) {
    (f(n == 0, slice_from<n * depth>(made), slice_rows<n * depth, depth>(right)), ...);
  }
  (make_index_sequence<Right::rows / depth>{});
}

}  // namespace tile::detail
