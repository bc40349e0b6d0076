// What a tensor of packed weights holds. See docs/weights.md.
#pragma once

#include <cstdint>

#include "tilemint/export.h"

namespace tilemint {

enum class WeightFormat : std::uint8_t { int4, int8, fp8, mxfp4, nvfp4 };

/// Packed weights are a tensor of u8, [bytes()] or [experts, bytes()]. Calls take their layout as its code(), which
/// also holds the version of the format. So that number and the tensor are all there is to save.
struct TILEMINT_API WeightLayout {
  WeightFormat format = WeightFormat::int4;
  std::int64_t n = 0;
  std::int64_t k = 0;
  /// The weights along k that share a scale: a power of two from 16. With 0 it is a whole row, or what fp4 prescribes.
  std::int64_t group = 0;
  bool has_zeros = false;  ///< The integers have a zero point for each group.
  bool permuted = false;   ///< Act-order: the columns of a group are not neighbours.

  /// All three refuse what is no layout.
  static WeightLayout from_code(std::int64_t code);
  [[nodiscard]] std::int64_t code() const;
  [[nodiscard]] std::int64_t bytes() const;

  bool operator==(const WeightLayout&) const = default;
};

}  // namespace tilemint
