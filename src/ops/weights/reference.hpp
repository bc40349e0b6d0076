#pragma once

#include "ops/weights/weights.hpp"

namespace tilemint::ops {

/// Packed weights that the host can read, in f64.
class PackedSample : public Sample {
 public:
  PackedSample(StreamRef stream, const WeightLayout& layout, std::int64_t experts);

  /// Fills it with weights of about that size. Their order is the same for any seed, as a gate's must be.
  void fill(std::uint64_t seed, double deviation);

  /// [experts, bytes]
  [[nodiscard]] const Tensor& tensor() const { return tensor_; }
  /// The caller's column for a packed one.
  [[nodiscard]] std::int64_t source_of(std::int64_t expert, std::int64_t col) const;
  /// These two take a packed column.
  [[nodiscard]] double scale(std::int64_t expert, std::int64_t row, std::int64_t col) const;
  [[nodiscard]] double weight(std::int64_t expert, std::int64_t row, std::int64_t col) const;
  /// A row's weights, in the caller's order.
  [[nodiscard]] std::vector<double> row(std::int64_t expert, std::int64_t row) const;

 private:
  [[nodiscard]] std::uint32_t bits_at(const Tensor& section, std::int64_t expert, std::int64_t row,
                                      std::int64_t col) const;

  WeightLayout layout_;
  Packing packing_;
  Tensor tensor_;
  Sections sections_;
  Tensor words_ = sections_.words();
  Tensor entries_ = sections_.entries();
  Tensor row_scales_ = sections_.row_scales();
  Tensor permutation_ = sections_.permutation();
};

/// The value of a code of 4 or 8 bits.
double value_of_code(kernels::Coding coding, std::uint32_t code, std::uint32_t zero);

/// pack_weights gets the layout of compressed-tensors.
class Weights::Reference : public SampleCall {
 public:
  Reference(const WeightsProblem& problem, StreamRef stream);

  void with_arguments(const auto& f) const {
    const Tensor& packed = packed_.tensor();
    const LayoutOptions layout{options_.layout};
    if (p_.kind == WeightsKind::pack)
      f(PackWeightsArguments{view(*values_), view(*floats_), packed, Checkpoint::compressed_tensors, options_});
    if (p_.kind == WeightsKind::quantize) f(QuantizeWeightsArguments{view(*floats_), packed, layout});
    if (p_.kind == WeightsKind::dequantize) f(DequantizeWeightsArguments{packed, view(*floats_), layout});
  }
  [[nodiscard]] double error(bool thorough) const;

 private:
  void add_checkpoint();
  /// With the experts as a dimension.
  [[nodiscard]] Tensor view(const SampleRows& rows) const;
  [[nodiscard]] double stored_weight(std::int64_t expert, std::int64_t row, std::int64_t col) const;

  WeightsProblem p_;
  PackedSample packed_;
  PackWeightsOptions options_;
  SampleRows* floats_ = nullptr;  ///< The weights, or a checkpoint's scales.
  SampleRows* values_ = nullptr;
  SampleRows* zeros_ = nullptr;
  SampleRows* group_indices_ = nullptr;
};

}  // namespace tilemint::ops
