// Written by scripts/generate from src/ops/gemm/schema.toml. Do not edit.
// schema d6c7b4c588d5ec1f
#pragma once

#include "dispatch/fields.hpp"
#include "dispatch/signature.hpp"
#include "tilemint/gemm.hpp"

namespace tilemint::ops {

struct GemmArguments {
  static constexpr const char* name = "gemm";
  static constexpr std::size_t tensor_count = 14;
  static constexpr std::size_t value_count = 16;

  const Tensor& a;
  const Tensor& b;
  const Tensor& out;
  const GemmOptions& options = dispatch::defaults<GemmOptions>;

  void visit(dispatch::Signature& to) const {
    to.tensor("a", a, dispatch::Use::read);
    to.tensor("b", b, dispatch::Use::read);
    to.tensor("out", out, dispatch::Use::write);
    to.value(options.alpha);
    to.value(options.beta);
    to.tensor("c", options.c, dispatch::Use::in_place, options.beta.value_or(0) != 0);
    to.tensor("bias", options.bias, dispatch::Use::in_place);
    to.value(options.activation);
    to.tensor("gate", options.gate, dispatch::Use::read);
    to.tensor("gate_bias", options.gate_bias, dispatch::Use::in_place);
    to.tensor("residual", options.residual, dispatch::Use::in_place);
    to.value(options.epilogue);
    to.extras(options.extras, dispatch::Use::in_place);
    to.value(options.tf32);
    to.value(options.batch_invariant);
    to.scratch(options.scratch);
    to.tensor("scale_a", options.scale_a, dispatch::Use::read);
    to.tensor("scale_b", options.scale_b, dispatch::Use::read);
    to.tensor("scale_gate", options.scale_gate, dispatch::Use::read);
    to.value(options.fast_sums);
    to.value(options.emulate);
    to.value(options.scratch_limit);
    to.tensor("moduli", options.moduli, dispatch::Use::write);
    to.value(options.zero_outside);
    to.value(options.weights);
    to.tensor("out_scales", options.out_scales, dispatch::Use::write);
    to.tensor("norm_weight", options.norm_weight, dispatch::Use::read);
    to.value(options.norm_eps);
    to.value(options.norm_zero_centered);
    to.value(options.constant_weights);
  }
};

struct GroupedGemmArguments {
  static constexpr const char* name = "grouped_gemm";
  static constexpr std::size_t tensor_count = 15;
  static constexpr std::size_t value_count = 16;

  const Tensor& a;
  const Tensor& b;
  const Tensor& offsets;
  const Tensor& out;
  const GemmOptions& options = dispatch::defaults<GemmOptions>;

  void visit(dispatch::Signature& to) const {
    to.tensor("a", a, dispatch::Use::read);
    to.tensor("b", b, dispatch::Use::read);
    to.tensor("offsets", offsets, dispatch::Use::read);
    to.tensor("out", out, dispatch::Use::write);
    to.value(options.alpha);
    to.value(options.beta);
    to.tensor("c", options.c, dispatch::Use::in_place, options.beta.value_or(0) != 0);
    to.tensor("bias", options.bias, dispatch::Use::in_place);
    to.value(options.activation);
    to.tensor("gate", options.gate, dispatch::Use::read);
    to.tensor("gate_bias", options.gate_bias, dispatch::Use::in_place);
    to.tensor("residual", options.residual, dispatch::Use::in_place);
    to.value(options.epilogue);
    to.extras(options.extras, dispatch::Use::in_place);
    to.value(options.tf32);
    to.value(options.batch_invariant);
    to.scratch(options.scratch);
    to.tensor("scale_a", options.scale_a, dispatch::Use::read);
    to.tensor("scale_b", options.scale_b, dispatch::Use::read);
    to.tensor("scale_gate", options.scale_gate, dispatch::Use::read);
    to.value(options.fast_sums);
    to.value(options.emulate);
    to.value(options.scratch_limit);
    to.tensor("moduli", options.moduli, dispatch::Use::write);
    to.value(options.zero_outside);
    to.value(options.weights);
    to.tensor("out_scales", options.out_scales, dispatch::Use::write);
    to.tensor("norm_weight", options.norm_weight, dispatch::Use::read);
    to.value(options.norm_eps);
    to.value(options.norm_zero_centered);
    to.value(options.constant_weights);
  }
};

Problem parse_gemm(const dispatch::Fields::Values& values);
Problem parse_grouped_gemm(const dispatch::Fields::Values& values);

}  // namespace tilemint::ops
