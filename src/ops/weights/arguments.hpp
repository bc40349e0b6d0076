// Written by scripts/generate from src/ops/weights/schema.toml. Do not edit.
// schema 0a79eef3a1a7f3aa
#pragma once

#include "dispatch/fields.hpp"
#include "dispatch/signature.hpp"
#include "tilemint/weights.hpp"

namespace tilemint::ops {

struct PackWeightsArguments {
  static constexpr const char* name = "pack_weights";
  static constexpr std::size_t tensor_count = 6;
  static constexpr std::size_t value_count = 2;

  const Tensor& values;
  const Tensor& scales;
  const Tensor& out;
  Checkpoint checkpoint;
  const PackWeightsOptions& options = dispatch::defaults<PackWeightsOptions>;

  void visit(dispatch::Signature& to) const {
    to.tensor("values", values, dispatch::Use::read);
    to.tensor("scales", scales, dispatch::Use::read);
    to.tensor("out", out, dispatch::Use::write);
    to.value(checkpoint);
    to.value(options.layout);
    to.tensor("zeros", options.zeros, dispatch::Use::read);
    to.tensor("group_indices", options.group_indices, dispatch::Use::read);
    to.tensor("global_scale", options.global_scale, dispatch::Use::read);
  }
};

struct QuantizeWeightsArguments {
  static constexpr const char* name = "quantize_weights";
  static constexpr std::size_t tensor_count = 2;
  static constexpr std::size_t value_count = 1;

  const Tensor& weights;
  const Tensor& out;
  const LayoutOptions& options = dispatch::defaults<LayoutOptions>;

  void visit(dispatch::Signature& to) const {
    to.tensor("weights", weights, dispatch::Use::read);
    to.tensor("out", out, dispatch::Use::write);
    to.value(options.layout);
  }
};

struct DequantizeWeightsArguments {
  static constexpr const char* name = "dequantize_weights";
  static constexpr std::size_t tensor_count = 2;
  static constexpr std::size_t value_count = 1;

  const Tensor& packed;
  const Tensor& out;
  const LayoutOptions& options = dispatch::defaults<LayoutOptions>;

  void visit(dispatch::Signature& to) const {
    to.tensor("packed", packed, dispatch::Use::read);
    to.tensor("out", out, dispatch::Use::write);
    to.value(options.layout);
  }
};

Problem parse_pack_weights(const dispatch::Fields::Values& values);
Problem parse_quantize_weights(const dispatch::Fields::Values& values);
Problem parse_dequantize_weights(const dispatch::Fields::Values& values);

}  // namespace tilemint::ops
