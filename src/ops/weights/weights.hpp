// A call of pack_weights, quantize_weights or dequantize_weights; see dispatch/operation.hpp.
#pragma once

#include "dispatch/operation.hpp"
#include "ops/weights/arguments.hpp"
#include "ops/weights/packed.hpp"

namespace tilemint::ops {

enum class WeightsKind : std::uint8_t { pack, quantize, dequantize };

struct WeightsProblem {
  std::int64_t experts = 1;
  std::int64_t n = 0;
  std::int64_t k = 0;
  Packing packing{};
  WeightsKind kind{};
  DType dtype{};           ///< Of the floats: the weights, or a checkpoint's scales.
  bool has_bytes = false;  ///< A checkpoint's codes are in bytes, and not in words of 32 bits.
  std::uint8_t padding = 0;

  [[nodiscard]] std::string_view name() const;
  void fields(Fields& line);
  void check() const;
  [[nodiscard]] bool is_empty() const { return experts == 0; }
  [[nodiscard]] WeightLayout layout() const { return packing.with_extents(n, k); }
  [[nodiscard]] bool is_integer() const { return packing.coding().is_integer(); }
};

/// A checkpoint's tensors, with the experts first and then n, as kernels_templates/weights/pack.cuh takes them.
struct StoredWeights {
  struct Codes {
    Tensor words = absent(3);
    bool along_n = false;
    bool is_awq = false;
    std::uint32_t added = 0;
  };

  Codes values;
  Codes zeros;
  Tensor scales = absent(3);
  int row_shift = 0;  ///< 2^row_shift rows share their scales.
  Tensor group_indices = absent(2);
  Tensor global_scales = absent(1);
  bool divides = false;  ///< By those.
};

/// Refuses tensors that do not have the checkpoint's layout for these weights, and completes the problem.
StoredWeights read_checkpoint(const PackWeightsArguments& given, WeightsProblem& problem);

struct Weights {
  class Reference;

  WeightsProblem problem;
  Tensor packed = absent(2);  ///< [experts, bytes]
  Tensor floats = absent(3);  ///< [experts, n, k]
  StoredWeights stored{};

  static Weights describe(const PackWeightsArguments& given);
  static Weights describe(const QuantizeWeightsArguments& given);
  static Weights describe(const DequantizeWeightsArguments& given);
  void enqueue(OnlyPlan plan, Launches& to) const;
};

}  // namespace tilemint::ops
