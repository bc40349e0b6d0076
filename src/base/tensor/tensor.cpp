#include "tilemint/tensor.hpp"

#include <algorithm>
#include <utility>

#include "base/fail.hpp"

namespace tilemint {
namespace {

// Sizes and offsets below this can be rounded up, added and turned into bytes without overflow.
constexpr std::int64_t limit = std::int64_t{1} << 56;

bool product_fits(std::int64_t a, std::int64_t b, std::int64_t& product) {
  return !__builtin_mul_overflow(a, b, &product) && product < limit && product > -limit;
}

}  // namespace

Tensor::Tensor(const void* data, DType dtype, Dims extents, Dims strides)
    : data_(const_cast<void*>(data)), dtype_(dtype) {
  if (extents.size() > max_rank) refuse("a tensor has at most {} dimensions, not {}", max_rank, extents.size());
  if (!strides.empty() && strides.size() != extents.size()) {
    refuse("a tensor has {} extents but {} strides", extents.size(), strides.size());
  }
  rank_ = static_cast<std::uint8_t>(extents.size());
  std::int64_t dense = 1;
  bool is_empty = false;
  for (std::size_t d = extents.size(); d-- > 0;) {
    const std::int64_t extent = extents_[d] = extents[d];
    const std::int64_t stride = strides_[d] = strides.empty() ? dense : strides[d];
    std::int64_t reach = 0;
    if (extent > 1 ? !product_fits(dense, extent, dense) || !product_fits(stride, extent - 1, reach) : extent < 0) {
      std::ranges::copy(extents, extents_.begin());
      if (extent < 0) refuse("a tensor of {} has a negative extent", shape_text());
      refuse("a tensor of {} with a stride of {} is larger than any memory", shape_text(), strides_[d]);
    }
    is_empty |= extent == 0;
  }
  size_ = is_empty ? 0 : dense;
}

Tensor Tensor::transposed(int first, int second) const {
  Tensor result = *this;
  std::swap(result.extents_[index_of(first)], result.extents_[index_of(second)]);
  std::swap(result.strides_[index_of(first)], result.strides_[index_of(second)]);
  return result;
}

Tensor Tensor::slice(int dimension, std::int64_t begin, std::int64_t end) const {
  if (begin < 0 || begin > end || end > extent(dimension)) {
    refuse("[{}, {}) is not a part of dimension {} of a tensor of {}", begin, end, dimension, shape_text());
  }
  auto part = extents_;
  part[index_of(dimension)] = end - begin;
  auto* start = static_cast<char*>(data_);
  if (start != nullptr && begin < end) start += begin * stride(dimension) * static_cast<std::int64_t>(size_of(dtype_));
  const Tensor result(start, dtype_, std::span<const std::int64_t>(part.data(), rank_), strides());
  return read_only_ ? result.as_read_only() : result;
}

std::string Tensor::shape_text() const {
  std::string text;
  for (const std::int64_t extent : extents()) text += (text.empty() ? "" : "x") + std::to_string(extent);
  return text.empty() ? "no dimensions" : text;
}

void Tensor::refuse_dimension(int dimension) const {
  refuse("a tensor of {} has no dimension {}", shape_text(), dimension);
}

}  // namespace tilemint
