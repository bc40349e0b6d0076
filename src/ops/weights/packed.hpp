// Packed weights as the operations see them: their part of a problem, and the sections of their tensor.
#pragma once

#include "dispatch/fields.hpp"
#include "tilemint/tensor.hpp"
#include "tilemint/weight_layout.hpp"
#include "weights/config.cuh"

namespace tilemint::ops {

/// A WeightLayout without its extents, or none.
struct Packing {
  static constexpr std::uint8_t whole_row = 30;

  std::uint8_t kind = 0;         ///< One more than the WeightFormat.
  std::uint8_t group_shift = 0;  ///< A group has 2^group_shift weights.
  bool has_zeros = false;
  bool permuted = false;

  /// It refuses what is no layout.
  static Packing of(const WeightLayout& layout);

  explicit operator bool() const { return kind != 0; }
  bool operator==(const Packing&) const = default;

  [[nodiscard]] WeightFormat format() const { return static_cast<WeightFormat>(kind - 1); }
  [[nodiscard]] std::int64_t group() const { return std::int64_t{1} << group_shift; }
  [[nodiscard]] WeightLayout with_extents(std::int64_t n, std::int64_t k) const;
  [[nodiscard]] kernels::Coding coding() const;
  /// That as a template argument.
  [[nodiscard]] std::string coding_text() const;
  /// Of a weight, with its share of its group's entry.
  [[nodiscard]] double bytes() const;
  /// The fields of the format, which is left out if there is none, and of the group, the zeros and the permutation.
  void fields(dispatch::Fields& line,
              const std::array<std::string_view, 4>& names = {"weights", "group", "zeros", "permuted"});
};

/// As in "int4 weights of 4096x4096 in groups of 128".
std::string text_of(const WeightLayout& layout);

/// The layout that a call's code stands for. It refuses a tensor that cannot hold such weights.
WeightLayout check_packed(std::string_view call, std::string_view name, const Tensor& packed, std::int64_t code);

/// The views keep the leading dimensions of `packed`, whose last is ignored.
class Sections {
 public:
  Sections(const WeightLayout& layout, const Tensor& packed);

  /// [..., n, words]
  [[nodiscard]] Tensor words() const;
  /// [..., groups, n]
  [[nodiscard]] Tensor entries() const;
  /// [..., 1, n]
  [[nodiscard]] Tensor row_scales() const;
  /// [..., 1, k], or with no columns.
  [[nodiscard]] Tensor permutation() const;
  [[nodiscard]] std::int64_t bytes() const { return starts_[4]; }

 private:
  [[nodiscard]] Tensor section(std::size_t number, DType dtype, std::int64_t rows, std::int64_t cols,
                               std::int64_t pitch) const;

  WeightLayout layout_;
  Packing packing_;
  Tensor packed_;
  std::int64_t words_;
  std::int64_t groups_;
  std::array<std::int64_t, 5> starts_{};
};

/// Every other index of one of the last two dimensions.
Tensor every_other(const Tensor& tensor, int dimension, std::int64_t first);

}  // namespace tilemint::ops
