// When an operation's plans in CUDA Tile C++ count, and how their kernels take tensors. See docs/cards.md.
#pragma once

#include "dispatch/problem.hpp"

namespace tilemint::dispatch {

/// Whether this search may find such plans. On the cards with tcgen05 only the tuner, which checks results, chooses
/// one.
bool searches_cuda_tile(const Target& target, Search search);

/// Both kinds of plans. Those in CUDA Tile rank first, in the order of their estimates.
template <class Plan>
Plans<Plan> with_cuda_tile(Plans<Plan> own, Plans<Plan> in_cuda_tile) {
  for (Estimated<Plan>& one : in_cuda_tile) one.microseconds = -1 / one.microseconds;
  own.insert(own.begin(), in_cuda_tile.begin(), in_cuda_tile.end());
  return own;
}

/// Adds a pointer, and the strides of the first `count` dimensions. An extent of 1 may have any stride, but gets one
/// that TMA takes.
void add_strided(ArgumentList& list, const Tensor& tensor, int count);

}  // namespace tilemint::dispatch
