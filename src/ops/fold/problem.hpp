// What reduce and scan share.
#pragma once

#include "ops/code_shape.hpp"
#include "ops/folded.hpp"
#include "tile/core/description.cuh"
#include "tilemint/problem.hpp"
#include "tilemint/reduce.hpp"

namespace tilemint::ops {

enum class Reduction : std::uint8_t { sum, min, max, argmin, argmax, own };

/// It has no padding of the compiler's, so that its bytes can be a key.
struct FoldProblem {
  std::int64_t rows = 1;
  std::int64_t cols = 0;
  std::int64_t segments = -1;  ///< With offsets; then there is one row.
  CodeShape op;                ///< Its expressions are the Operator's: combine, identity and transform.
  DType dtype{};
  DType out{};
  DType offsets = DType::i32;
  bool aligned = true;     ///< For reduce: rows are dense, and start at multiples of 16 bytes.
  bool crosswise = false;  ///< For reduce: neighbouring rows, and not columns, are neighbours in memory.
  bool exclusive = false;  ///< For scan.
  std::array<std::uint8_t, 2> padding{};

  /// Checks the types and the offsets. `rows` is left to the caller.
  static FoldProblem of(std::string_view call, const Tensor& x, const Tensor& out, const Operator& op,
                        std::span<const Argument> extras, const std::optional<Tensor>& offsets);
  static FoldProblem read(std::string_view call, const Fields& fields);

  [[nodiscard]] bool has_offsets() const { return segments >= 0; }
  [[nodiscard]] Reduction kind() const;
  [[nodiscard]] bool gives_positions() const { return kind() == Reduction::argmin || kind() == Reduction::argmax; }
  /// Of what the kernels combine, or more where only the compiler knows the transform's type.
  [[nodiscard]] std::int64_t value_bytes() const;
  /// Refuses a transform that gives floats for an output of integers. The kernel is the one that takes the extras.
  void check_not_narrowed(std::string_view call, const tile::abi::Description& kernel) const;

  /// `own` are the operation's further fields.
  [[nodiscard]] std::string line_with(std::string_view call, std::string_view own) const;
  /// An instance of a template in that header. Its first argument is the operator, and its last may be the extras'
  /// types.
  [[nodiscard]] const Kernel& kernel(std::string_view header, std::string_view name, std::string_view arguments,
                                     bool takes_extras) const;
  [[nodiscard]] const Kernel& bounds_kernel() const;
};

/// The elements of a BlockedTile (kernels_templates/threads/blocked_tile.cuh) whose wider type has so many bytes.
constexpr std::int64_t stage_size(std::int64_t bytes) { return 256 * std::min<std::int64_t>(128 / bytes, 32); }

Problem parse_reduce(const Fields& fields);
Problem parse_scan(const Fields& fields);

Trial try_fold(const FoldProblem& problem, bool scans, StreamRef stream);

}  // namespace tilemint::ops
