// Written by scripts/generate from src/ops/gemm_backward/schema.toml. Do not edit.
// schema 2062b17f1c90015f
#pragma once

#include "dispatch/fields.hpp"
#include "dispatch/signature.hpp"
#include "tilemint/gemm_backward.hpp"

namespace tilemint::ops {

struct GemmBackwardArguments {
  static constexpr const char* name = "gemm_backward";
  static constexpr std::size_t tensor_count = 19;
  static constexpr std::size_t value_count = 8;

  const Tensor& grad_out;
  const Tensor& a;
  const Tensor& b;
  const GemmBackwardOptions& options = dispatch::defaults<GemmBackwardOptions>;

  void visit(dispatch::Signature& to) const {
    to.tensor("grad_out", grad_out, dispatch::Use::read);
    to.tensor("a", a, dispatch::Use::read);
    to.tensor("b", b, dispatch::Use::read);
    to.value(options.alpha);
    to.value(options.beta);
    to.tensor("c", options.c, dispatch::Use::read, options.beta.value_or(0) != 0);
    to.tensor("bias", options.bias, dispatch::Use::read);
    to.value(options.activation);
    to.tensor("gate", options.gate, dispatch::Use::read);
    to.tensor("gate_bias", options.gate_bias, dispatch::Use::read);
    to.tensor("residual", options.residual, dispatch::Use::read);
    to.value(options.tf32);
    to.value(options.weights);
    to.tensor("norm_weight", options.norm_weight, dispatch::Use::read);
    to.value(options.norm_eps);
    to.value(options.norm_zero_centered);
    to.tensor("value_before", options.value_before, dispatch::Use::read);
    to.tensor("gate_before", options.gate_before, dispatch::Use::read);
    to.tensor("grad_a", options.grad_a, dispatch::Use::write);
    to.tensor("grad_b", options.grad_b, dispatch::Use::write);
    to.tensor("grad_c", options.grad_c, dispatch::Use::write);
    to.tensor("grad_bias", options.grad_bias, dispatch::Use::write);
    to.tensor("grad_gate", options.grad_gate, dispatch::Use::write);
    to.tensor("grad_gate_bias", options.grad_gate_bias, dispatch::Use::write);
    to.tensor("grad_residual", options.grad_residual, dispatch::Use::write);
    to.tensor("grad_norm_weight", options.grad_norm_weight, dispatch::Use::write);
    to.scratch(options.scratch);
  }
};

struct GroupedGemmBackwardArguments {
  static constexpr const char* name = "grouped_gemm_backward";
  static constexpr std::size_t tensor_count = 20;
  static constexpr std::size_t value_count = 8;

  const Tensor& grad_out;
  const Tensor& a;
  const Tensor& b;
  const Tensor& offsets;
  const GemmBackwardOptions& options = dispatch::defaults<GemmBackwardOptions>;

  void visit(dispatch::Signature& to) const {
    to.tensor("grad_out", grad_out, dispatch::Use::read);
    to.tensor("a", a, dispatch::Use::read);
    to.tensor("b", b, dispatch::Use::read);
    to.tensor("offsets", offsets, dispatch::Use::read);
    to.value(options.alpha);
    to.value(options.beta);
    to.tensor("c", options.c, dispatch::Use::read, options.beta.value_or(0) != 0);
    to.tensor("bias", options.bias, dispatch::Use::read);
    to.value(options.activation);
    to.tensor("gate", options.gate, dispatch::Use::read);
    to.tensor("gate_bias", options.gate_bias, dispatch::Use::read);
    to.tensor("residual", options.residual, dispatch::Use::read);
    to.value(options.tf32);
    to.value(options.weights);
    to.tensor("norm_weight", options.norm_weight, dispatch::Use::read);
    to.value(options.norm_eps);
    to.value(options.norm_zero_centered);
    to.tensor("value_before", options.value_before, dispatch::Use::read);
    to.tensor("gate_before", options.gate_before, dispatch::Use::read);
    to.tensor("grad_a", options.grad_a, dispatch::Use::write);
    to.tensor("grad_b", options.grad_b, dispatch::Use::write);
    to.tensor("grad_c", options.grad_c, dispatch::Use::write);
    to.tensor("grad_bias", options.grad_bias, dispatch::Use::write);
    to.tensor("grad_gate", options.grad_gate, dispatch::Use::write);
    to.tensor("grad_gate_bias", options.grad_gate_bias, dispatch::Use::write);
    to.tensor("grad_residual", options.grad_residual, dispatch::Use::write);
    to.tensor("grad_norm_weight", options.grad_norm_weight, dispatch::Use::write);
    to.scratch(options.scratch);
  }
};

Problem parse_activation_backward(const dispatch::Fields::Values& values);
Problem parse_sum_rows(const dispatch::Fields::Values& values);
Problem parse_grouped_outer(const dispatch::Fields::Values& values);

}  // namespace tilemint::ops
