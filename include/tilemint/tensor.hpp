#pragma once

#include <array>
#include <cstdint>
#include <initializer_list>
#include <span>
#include <string>
#include <vector>

#include "tilemint/dtype.hpp"

namespace tilemint {

/// A list of extents or strides, as a parameter: braces, a span or a vector.
class Dims : public std::span<const std::int64_t> {
 public:
  Dims() = default;
  Dims(std::initializer_list<std::int64_t> values) : span(values.begin(), values.size()) {}
  Dims(std::span<const std::int64_t> values) : span(values) {}
  Dims(const std::vector<std::int64_t>& values) : span(values) {}
};

/// A view of device memory, which it does not own. Strides count elements. A negative dimension counts from the end.
class TILEMINT_API Tensor {
 public:
  static constexpr int max_rank = 8;

  /// Without strides the tensor is dense and row-major. `data` may be null only if there are no elements, or if the
  /// tensor just describes a Problem.
  Tensor(const void* data, DType dtype, Dims extents, Dims strides = {});

  template <class T>
  Tensor(const T* data, Dims extents, Dims strides = {}) : Tensor(data, dtype_of<T>(), extents, strides) {}

  [[nodiscard]] void* data() const noexcept { return data_; }
  [[nodiscard]] DType dtype() const noexcept { return dtype_; }
  [[nodiscard]] int rank() const noexcept { return rank_; }
  [[nodiscard]] std::span<const std::int64_t> extents() const noexcept { return {extents_.data(), std::size_t{rank_}}; }
  [[nodiscard]] std::span<const std::int64_t> strides() const noexcept { return {strides_.data(), std::size_t{rank_}}; }
  [[nodiscard]] std::int64_t extent(int dimension) const { return extents_[index_of(dimension)]; }
  [[nodiscard]] std::int64_t stride(int dimension) const { return strides_[index_of(dimension)]; }
  /// The number of elements.
  [[nodiscard]] std::int64_t size() const noexcept { return size_; }

  /// Whether it came from as_read_only(), or is a part of one that did.
  [[nodiscard]] bool is_read_only() const noexcept { return read_only_; }

  /// The same elements, which every call refuses as an output, and a kernel as a parameter that it may write.
  [[nodiscard]] Tensor as_read_only() const noexcept {
    Tensor result = *this;
    result.read_only_ = true;
    return result;
  }
  /// The same elements with two dimensions swapped: the last two, unless others are named.
  [[nodiscard]] Tensor transposed(int first = -2, int second = -1) const;
  /// The part [begin, end) of one dimension.
  [[nodiscard]] Tensor slice(int dimension, std::int64_t begin, std::int64_t end) const;

  /// The extents, as in "128x64".
  [[nodiscard]] std::string shape_text() const;

 private:
  [[nodiscard]] std::size_t index_of(int dimension) const {
    if (dimension < -rank_ || dimension >= rank_) refuse_dimension(dimension);
    return static_cast<std::size_t>(dimension < 0 ? dimension + rank_ : dimension);
  }
  [[noreturn]] void refuse_dimension(int dimension) const;

  void* data_;
  DType dtype_;
  std::uint8_t rank_ = 0;
  bool read_only_ = false;
  std::int64_t size_ = 1;
  std::array<std::int64_t, max_rank> extents_{};
  std::array<std::int64_t, max_rank> strides_{};
};

}  // namespace tilemint
