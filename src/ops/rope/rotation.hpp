// The tables and the pairing of RoPE, as both of its operations take them.
#pragma once

#include "ops/attention/sequences.hpp"

namespace tilemint::ops {

/// A part of a problem.
struct Rotation {
  std::int64_t pairs = 0;
  DType tables = DType::f32;
  DType positions = DType::i64;  ///< Also where there are none.
  bool interleaved = false;
  std::array<std::uint8_t, 5> padding{};

  void fields(Fields& line, std::int64_t dim);
  void check(std::string_view call, std::int64_t dim, bool is_empty) const;

  /// The pairs of a tile.
  [[nodiscard]] std::int64_t width() const { return std::clamp<std::int64_t>(next_power_of_two(pairs), 16, 64); }

  /// For a reference: column `col` of a turned head, and the sum of its terms' magnitudes. The functions give the
  /// head's columns, and each pair's cosine and sine.
  [[nodiscard]] std::pair<double, double> turned(std::int64_t col, auto head, auto cosine, auto sine) const {
    if (col >= 2 * pairs) return {head(col), std::abs(head(col))};
    const bool is_first = interleaved ? col % 2 == 0 : col < pairs;
    const std::int64_t apart = interleaved ? 1 : pairs;
    const std::int64_t pair = interleaved ? col / 2 : col % pairs;
    const double kept = head(col) * cosine(pair);
    const double mixed = (is_first ? -head(col + apart) : head(col - apart)) * sine(pair);
    return {kept + mixed, std::abs(kept) + std::abs(mixed)};
  }
};

/// The tensors of a call.
struct RotaryTensors {
  const Tensor& x;
  const Tensor& out;
  const Tensor& cos;
  const Tensor& sin;
  const std::optional<Tensor>& positions;

  /// Checks the ranks that the rest needs.
  [[nodiscard]] Rotation describe(std::string_view call, std::string_view x_name, bool interleaved) const;
  void check(std::string_view call, std::string_view x_name) const;
  /// The first parameters of each kernel: out, x and RotaryTables.
  void add_arguments(ArgumentList& arguments) const;
};

}  // namespace tilemint::ops
