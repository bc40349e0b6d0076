#pragma once

#include "tilemint/tensor.hpp"

namespace tilemint::dispatch {

/// The leading dimensions that several tensors share, merged where all their strides allow. A kernel takes a few of
/// them, and the shortest of any others are cut into slices, which take a launch each.
class MergedDims {
 public:
  static constexpr std::size_t max_tensors = 23;

  enum Order {
    as_in_memory,  ///< Of the first tensor.
    as_given,
  };

  /// For a dry run: one slice, whose views are empty.
  // NOLINTNEXTLINE(modernize-use-equals-default,cppcoreguidelines-pro-type-member-init): that would clear them all
  MergedDims() {}
  /// The first `leading` dimensions of each. A tensor may be null, but not the first. They must outlive this.
  MergedDims(std::initializer_list<const Tensor*> tensors, int leading);
  /// All but the last `trailing` dimensions of each, broadcast to `extents`.
  MergedDims(std::span<const Tensor* const> tensors, Dims extents, int trailing, Order order);

  [[nodiscard]] int rank() const { return rank_; }
  /// These count from the end: the last dimension is 1. One that does not exist has an extent of 1.
  [[nodiscard]] std::int64_t extent(int back) const { return back <= rank_ ? at(back).extent : 1; }
  [[nodiscard]] std::int64_t stride(std::size_t tensor, int back) const {
    return back <= rank_ ? at(back).strides[tensor] : 0;
  }
  void swap(int back, int other_back);
  void drop_last() { --rank_; }

  /// From now on views have `count` leading dimensions. The last `pinned` are among them.
  void keep(int count, int pinned = 0);
  [[nodiscard]] std::int64_t slices() const;
  /// The kept dimensions of a slice, and then these. A null tensor gives an empty one.
  [[nodiscard]] Tensor view(std::size_t tensor, std::int64_t slice, Dims extents = {}, Dims strides = {}) const;
  /// The kept dimensions, and then the tensor's own last one; or one of extent 1 if it has no more.
  [[nodiscard]] Tensor rows(std::size_t tensor, std::int64_t slice) const;
  /// Whether in every slice the tensor's rows are dense, and start at multiples of 16 bytes.
  [[nodiscard]] bool has_aligned_rows(std::size_t tensor) const;

 private:
  struct Dimension {
    std::int64_t extent;
    std::array<std::int64_t, max_tensors> strides;
  };

  /// A tensor's dimension for the shared one `d` is d + shift_of(tensor).
  template <class Shift>
  void merge(std::span<const Tensor* const> tensors, Dims extents, Order order, Shift shift_of);
  [[nodiscard]] const Dimension& at(int back) const { return dimensions_[rank_ - back]; }

  std::array<const Tensor*, max_tensors> tensors_{};
  std::array<Dimension, Tensor::max_rank> dimensions_;  ///< The first `rank_` of them.
  int leading_ = 0;
  int rank_ = 0;
  int kept_ = 1;
};

}  // namespace tilemint::dispatch
