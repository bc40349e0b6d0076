// Whether tensors share memory. The answers are exact, so interleaved slices of one buffer are told apart; only
// strides so tangled that the search gives up count as overlapping without being so.
#pragma once

#include "tilemint/tensor.hpp"

namespace tilemint {

/// The bytes from a tensor's lowest element to its highest, counted from its address. It has at least one element.
struct ByteRange {
  std::int64_t begin;
  std::int64_t end;
};

ByteRange byte_range(const Tensor& tensor);

bool overlap(const Tensor& first, const Tensor& second);

/// Whether two coordinates name the same element.
bool overlaps_itself(const Tensor& tensor);

}  // namespace tilemint
