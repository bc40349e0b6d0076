// Written by scripts/generate from src/ops/rows_backward/schema.toml. Do not edit.
// schema 759e25b3585a8c39
#pragma once

#include "dispatch/fields.hpp"
#include "dispatch/signature.hpp"
#include "tilemint/rows_backward.hpp"

namespace tilemint::ops {

struct SoftmaxBackwardArguments {
  static constexpr const char* name = "softmax_backward";
  static constexpr std::size_t tensor_count = 3;
  static constexpr std::size_t value_count = 1;

  const Tensor& grad_out;
  const Tensor& out;
  const Tensor& grad_x;
  const SoftmaxBackwardOptions& options = dispatch::defaults<SoftmaxBackwardOptions>;

  void visit(dispatch::Signature& to) const {
    to.tensor("grad_out", grad_out, dispatch::Use::in_place);
    to.tensor("out", out, dispatch::Use::read);
    to.tensor("grad_x", grad_x, dispatch::Use::write);
    to.scratch(options.scratch);
  }
};

struct RmsNormBackwardArguments {
  static constexpr const char* name = "rms_norm_backward";
  static constexpr std::size_t tensor_count = 6;
  static constexpr std::size_t value_count = 3;

  const Tensor& grad_out;
  const Tensor& x;
  const Tensor& grad_x;
  const RmsNormBackwardOptions& options = dispatch::defaults<RmsNormBackwardOptions>;

  void visit(dispatch::Signature& to) const {
    to.tensor("grad_out", grad_out, dispatch::Use::in_place);
    to.tensor("x", x, dispatch::Use::read);
    to.tensor("grad_x", grad_x, dispatch::Use::write);
    to.tensor("weight", options.weight, dispatch::Use::read);
    to.value(options.eps);
    to.value(options.zero_centered);
    to.tensor("grad_sum", options.grad_sum, dispatch::Use::in_place);
    to.tensor("grad_weight", options.grad_weight, dispatch::Use::write);
    to.scratch(options.scratch);
  }
};

struct LayerNormBackwardArguments {
  static constexpr const char* name = "layer_norm_backward";
  static constexpr std::size_t tensor_count = 7;
  static constexpr std::size_t value_count = 2;

  const Tensor& grad_out;
  const Tensor& x;
  const Tensor& grad_x;
  const LayerNormBackwardOptions& options = dispatch::defaults<LayerNormBackwardOptions>;

  void visit(dispatch::Signature& to) const {
    to.tensor("grad_out", grad_out, dispatch::Use::in_place);
    to.tensor("x", x, dispatch::Use::read);
    to.tensor("grad_x", grad_x, dispatch::Use::write);
    to.tensor("weight", options.weight, dispatch::Use::read);
    to.tensor("bias", options.bias, dispatch::Use::read);
    to.value(options.eps);
    to.tensor("grad_weight", options.grad_weight, dispatch::Use::write);
    to.tensor("grad_bias", options.grad_bias, dispatch::Use::write);
    to.scratch(options.scratch);
  }
};

Problem parse_softmax_backward(const dispatch::Fields::Values& values);
Problem parse_rms_norm_backward(const dispatch::Fields::Values& values);
Problem parse_layer_norm_backward(const dispatch::Fields::Values& values);

}  // namespace tilemint::ops
