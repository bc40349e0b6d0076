// Written by scripts/generate from src/ops/rows/schema.toml. Do not edit.
// schema 70a2533a61e7f50f
#pragma once

#include "dispatch/fields.hpp"
#include "dispatch/signature.hpp"
#include "tilemint/rows.hpp"

namespace tilemint::ops {

struct SoftmaxArguments {
  static constexpr const char* name = "softmax";
  static constexpr std::size_t tensor_count = 2;
  static constexpr std::size_t value_count = 0;

  const Tensor& x;
  const Tensor& out;

  void visit(dispatch::Signature& to) const {
    to.tensor("x", x, dispatch::Use::in_place);
    to.tensor("out", out, dispatch::Use::write);
  }
};

struct RmsNormArguments {
  static constexpr const char* name = "rms_norm";
  static constexpr std::size_t tensor_count = 6;
  static constexpr std::size_t value_count = 3;

  const Tensor& x;
  const Tensor& out;
  const RmsNormOptions& options = dispatch::defaults<RmsNormOptions>;

  void visit(dispatch::Signature& to) const {
    to.tensor("x", x, dispatch::Use::in_place);
    to.tensor("out", out, dispatch::Use::write);
    to.tensor("weight", options.weight, dispatch::Use::in_place);
    to.value(options.eps);
    to.tensor("residual", options.residual, dispatch::Use::in_place);
    to.tensor("sum", options.sum, dispatch::Use::write);
    to.value(options.quantize);
    to.tensor("scales", options.scales, dispatch::Use::write);
    to.value(options.zero_centered);
  }
};

struct LayerNormArguments {
  static constexpr const char* name = "layer_norm";
  static constexpr std::size_t tensor_count = 4;
  static constexpr std::size_t value_count = 1;

  const Tensor& x;
  const Tensor& out;
  const LayerNormOptions& options = dispatch::defaults<LayerNormOptions>;

  void visit(dispatch::Signature& to) const {
    to.tensor("x", x, dispatch::Use::in_place);
    to.tensor("out", out, dispatch::Use::write);
    to.tensor("weight", options.weight, dispatch::Use::in_place);
    to.tensor("bias", options.bias, dispatch::Use::in_place);
    to.value(options.eps);
  }
};

Problem parse_softmax(const dispatch::Fields::Values& values);
Problem parse_rms_norm(const dispatch::Fields::Values& values);
Problem parse_layer_norm(const dispatch::Fields::Values& values);

}  // namespace tilemint::ops
