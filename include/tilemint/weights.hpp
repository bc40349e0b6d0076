// Written by scripts/generate from src/ops/weights/schema.toml. Do not edit.
// Makes the packed weights of weight-only products. `layout` is the code of a WeightLayout, and the packed tensor is of
// u8: [bytes], or [experts, bytes] if the other tensors have the experts as their first dimension. See docs/weights.md.
#pragma once

#include <optional>
#include <span>

#include "tilemint/code.hpp"
#include "tilemint/problem.hpp"

namespace tilemint {

/// Whose layout the tensors have.
enum class Checkpoint : std::uint8_t {
  gptq,                ///< qweight, scales, qzeros and g_idx. The zero points are stored less one.
  gptq_v2,             ///< The same, with the zero points as they are.
  awq,                 ///< qweight, scales and qzeros, of its GEMM version.
  compressed_tensors,  ///< weight_packed or weight, and weight_scale, _zero_point, _g_idx and _global_scale.
  modelopt,            ///< weight, weight_scale and weight_scale_2.
  gpt_oss,             ///< blocks and scales.
};

struct PackWeightsOptions {
  std::int64_t layout = 0;
  /// If the layout has them.
  std::optional<Tensor> zeros{};
  /// g_idx, if the layout is permuted.
  std::optional<Tensor> group_indices{};
  /// That of nvfp4.
  std::optional<Tensor> global_scale{};
};

struct LayoutOptions {
  std::int64_t layout = 0;
};

/// Queues the packing of a checkpoint's tensors, as they are stored.
TILEMINT_API void pack_weights(StreamRef stream, const Tensor& values, const Tensor& scales, const Tensor& out,
                               Checkpoint checkpoint, const PackWeightsOptions& options = {});
/// The Problem of that call, to prepare or to ask for its scratch. Pointers count only by their alignment.
TILEMINT_API Problem pack_weights_problem(const Tensor& values, const Tensor& scales, const Tensor& out,
                                          Checkpoint checkpoint, const PackWeightsOptions& options = {});

/// Queues the rounding to nearest of weights, [n, k] or [experts, n, k], and their packing.
TILEMINT_API void quantize_weights(StreamRef stream, const Tensor& weights, const Tensor& out,
                                   const LayoutOptions& options = {});
/// The Problem of that call, to prepare or to ask for its scratch. Pointers count only by their alignment.
TILEMINT_API Problem quantize_weights_problem(const Tensor& weights, const Tensor& out,
                                              const LayoutOptions& options = {});

/// Queues the filling of out, [n, k] or [experts, n, k], with what packed weights stand for.
TILEMINT_API void dequantize_weights(StreamRef stream, const Tensor& packed, const Tensor& out,
                                     const LayoutOptions& options = {});
/// The Problem of that call, to prepare or to ask for its scratch. Pointers count only by their alignment.
TILEMINT_API Problem dequantize_weights_problem(const Tensor& packed, const Tensor& out,
                                                const LayoutOptions& options = {});

}  // namespace tilemint
