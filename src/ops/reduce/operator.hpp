// What reduce and scan share. Each has one plan for a problem, since another order of its sums would change their bits.
#pragma once

#include "dispatch/operation.hpp"
#include "reduce/config.cuh"

namespace tilemint::ops {

using kernels::Reduction;

struct OperatorProblem {
  std::int64_t rows = 1;
  std::int64_t cols = 0;
  std::int64_t segments = -1;  ///< With offsets; then there is one row.
  Extras op;                   ///< Its expressions are the Operator's: combine, identity and transform.
  DType dtype{};
  DType out{};
  DType offsets = DType::i32;
  bool is_scan = false;
  bool aligned = true;     ///< For reduce: rows are dense, and start at multiples of 16 bytes.
  bool crosswise = false;  ///< For reduce: neighbouring rows, and not columns, are neighbours in memory.
  bool exclusive = false;  ///< For scan.
  std::array<std::uint8_t, 1> padding{};

  /// Checks the types and the offsets. `rows` is left to the caller.
  static OperatorProblem of(bool is_scan, const Tensor& x, const Tensor& out, const Operator& op,
                            std::span<const Argument> extras, const std::optional<Tensor>& offsets);

  [[nodiscard]] std::string_view name() const { return is_scan ? "scan" : "reduce"; }
  void fields(Fields& line);
  void check() const;
  [[nodiscard]] bool is_empty() const { return rows == 0 || (is_scan ? cols : segments) == 0; }
  [[nodiscard]] bool has_user_code() const { return kind() == Reduction::custom || !op.expression(2).empty(); }
  [[nodiscard]] bool has_offsets() const { return segments >= 0; }
  [[nodiscard]] Reduction kind() const;
  [[nodiscard]] bool gives_positions() const { return kind() == Reduction::argmin || kind() == Reduction::argmax; }
  /// Of what the kernels combine, or more where only the compiler knows the transform's type.
  [[nodiscard]] std::int64_t value_bytes() const;
  /// Refuses a transform that gives floats for an output of integers. The kernel is the one that takes the extras.
  void check_not_narrowed(KernelRef kernel) const;

  /// An instance of a template in that header. Its first argument is the operator, and its last may be the extras'
  /// types.
  [[nodiscard]] const Kernel& kernel(std::string_view header, std::string_view name, std::string_view arguments,
                                     bool takes_extras) const;
  [[nodiscard]] const Kernel& partition_kernel() const;
};

/// The elements of a BlockedTile (kernels_templates/threads/blocked_tile.cuh) whose wider type has so many bytes.
constexpr std::int64_t blocked_tile_size(std::int64_t bytes) { return 256 * std::min<std::int64_t>(128 / bytes, 32); }

/// Segments by offsets have nearly equal lengths.
class OperatorReference : public SampleCall {
 public:
  OperatorReference(const OperatorProblem& problem, StreamRef stream);

  [[nodiscard]] double error(bool thorough) const;

 protected:
  [[nodiscard]] Tensor x() const;
  [[nodiscard]] Tensor out() const { return p.is_scan && !p.has_offsets() ? out_.tensor() : out_.row(); }
  [[nodiscard]] std::optional<Tensor> offsets() const {
    return p.has_offsets() ? std::optional(offsets_.row()) : std::nullopt;
  }

  OperatorProblem p;

 private:
  [[nodiscard]] std::int64_t bound(std::int64_t segment) const { return even_offset(p.cols, count_, segment); }

  std::int64_t count_ = p.has_offsets() ? p.segments : p.rows;
  const SampleRows& x_ =
      input(p.dtype, p.crosswise ? p.cols : p.rows, p.crosswise ? p.rows : p.cols, p.aligned || p.crosswise);
  SampleRows& offsets_ = input(p.offsets, 1, p.segments + 1);
  const SampleRows& out_ = output(p.out, p.is_scan ? p.rows : 1, p.is_scan ? p.cols : count_);
};

}  // namespace tilemint::ops
