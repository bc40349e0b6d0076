#include "dispatch/merged_dims.hpp"

#include <algorithm>

#include "base/integers.hpp"
#include "dispatch/checks.hpp"

namespace tilemint::dispatch {

template <class Shift>
void MergedDims::merge(std::span<const Tensor* const> tensors, Dims extents, Order order, Shift shift_of) {
  std::ranges::copy(tensors, tensors_.begin());
  leading_ = static_cast<int>(extents.size());
  int count = 0;
  for (int d = 0; d < leading_; ++d) {
    if (extents[d] == 1) continue;
    Dimension& dimension = dimensions_[count++] = {extents[d], {}};
    for (std::size_t i = 0; i < tensors.size(); ++i) {
      const int own = tensors[i] == nullptr ? -1 : d + shift_of(*tensors[i]);
      if (own >= 0 && tensors[i]->extent(own) != 1) dimension.strides[i] = tensors[i]->stride(own);
    }
  }
  const std::span all(dimensions_.data(), count);
  if (order == as_in_memory)
    std::ranges::sort(all, std::greater(), [](const Dimension& one) { return std::abs(one.strides[0]); });
  for (Dimension inner : all) {
    const auto continues = [&](std::int64_t outer, std::int64_t stride) { return outer == stride * inner.extent; };
    if (rank_ > 0 && std::ranges::equal(at(1).strides, inner.strides, continues))
      inner.extent *= dimensions_[--rank_].extent;
    dimensions_[rank_++] = inner;
  }
}

// NOLINTBEGIN(cppcoreguidelines-pro-type-member-init): merge() fills the dimensions that are used
MergedDims::MergedDims(std::initializer_list<const Tensor*> tensors, int leading) {
  merge(tensors, (*tensors.begin())->extents().first(leading), as_in_memory, [](const Tensor&) { return 0; });
}

MergedDims::MergedDims(std::span<const Tensor* const> tensors, Dims extents, int trailing, Order order) {
  merge(tensors, extents, order, [&](const Tensor& tensor) { return tensor.rank() - trailing - leading_; });
}
// NOLINTEND(cppcoreguidelines-pro-type-member-init)

void MergedDims::swap(int back, int other_back) {
  std::swap(dimensions_[rank_ - back], dimensions_[rank_ - other_back]);
}

void MergedDims::keep(int count, int pinned) {
  kept_ = count;
  for (int first = 0; first < rank_ - count; ++first) {
    const auto free = std::span(dimensions_).subspan(first, rank_ - pinned - first);
    const auto shortest = std::ranges::min_element(free, {}, &Dimension::extent);
    std::rotate(free.begin(), shortest, shortest + 1);
  }
}

std::int64_t MergedDims::slices() const {
  std::int64_t count = 1;
  for (int back = kept_ + 1; back <= rank_; ++back) count *= extent(back);
  return count;
}

Tensor MergedDims::view(std::size_t tensor, std::int64_t slice, Dims extents, Dims strides) const {
  const std::size_t rank = kept_ + extents.size();
  if (tensors_[tensor] == nullptr) return absent(static_cast<int>(rank));
  const Tensor& whole = *tensors_[tensor];
  std::array<std::int64_t, Tensor::max_rank> all_extents{};
  std::array<std::int64_t, Tensor::max_rank> all_strides{};
  for (int back = 1; back <= kept_; ++back) {
    all_extents[kept_ - back] = extent(back);
    all_strides[kept_ - back] = stride(tensor, back);
  }
  std::ranges::copy(extents, all_extents.begin() + kept_);
  std::ranges::copy(strides, all_strides.begin() + kept_);
  std::int64_t offset = 0;
  for (int back = kept_ + 1; back <= rank_ && whole.size() > 0; slice /= extent(back++))
    offset += slice % extent(back) * stride(tensor, back);
  return {static_cast<const char*>(whole.data()) + offset * static_cast<std::int64_t>(size_of(whole.dtype())),
          whole.dtype(), std::span<const std::int64_t>(all_extents.data(), rank),
          std::span<const std::int64_t>(all_strides.data(), rank)};
}

Tensor MergedDims::rows(std::size_t tensor, std::int64_t slice) const {
  const Tensor* const whole = tensors_[tensor];
  const std::int64_t cols = whole != nullptr && whole->rank() > leading_ ? whole->extent(-1) : 1;
  return view(tensor, slice, {cols}, {cols > 1 ? whole->stride(-1) : 1});
}

bool MergedDims::has_aligned_rows(std::size_t tensor) const {
  if (tensors_[tensor] == nullptr) return true;
  const Tensor& whole = *tensors_[tensor];
  std::int64_t strides = 0;
  for (int back = 1; back <= rank_; ++back) strides |= stride(tensor, back);
  return is_aligned(whole.data(), 16) && strides * static_cast<std::int64_t>(size_of(whole.dtype())) % 16 == 0 &&
         (whole.extent(-1) <= 1 || whole.stride(-1) == 1);
}

}  // namespace tilemint::dispatch
