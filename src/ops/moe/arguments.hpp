// Written by scripts/generate from src/ops/moe/schema.toml. Do not edit.
// schema fcd124e230ca2a44
#pragma once

#include "dispatch/fields.hpp"
#include "dispatch/signature.hpp"
#include "tilemint/moe.hpp"

namespace tilemint::ops {

struct MoeArguments {
  static constexpr const char* name = "moe";
  static constexpr std::size_t tensor_count = 15;
  static constexpr std::size_t value_count = 16;

  const Tensor& x;
  const Tensor& router_logits;
  const Tensor& up;
  const Tensor& down;
  const Tensor& out;
  const MoeOptions& options = dispatch::defaults<MoeOptions>;

  void visit(dispatch::Signature& to) const {
    to.tensor("x", x, dispatch::Use::in_place);
    to.tensor("router_logits", router_logits, dispatch::Use::read);
    to.tensor("up", up, dispatch::Use::read);
    to.tensor("down", down, dispatch::Use::read);
    to.tensor("out", out, dispatch::Use::write);
    to.tensor("gate", options.gate, dispatch::Use::read);
    to.value(options.top_k);
    to.value(options.scoring);
    to.value(options.renormalize);
    to.tensor("router_bias", options.router_bias, dispatch::Use::read);
    to.value(options.groups);
    to.value(options.top_groups);
    to.value(options.routed_scale);
    to.tensor("expert_ids", options.expert_ids, dispatch::Use::read);
    to.value(options.experts);
    to.value(options.first_expert);
    to.value(options.activation);
    to.value(options.interleaved);
    to.tensor("up_bias", options.up_bias, dispatch::Use::read);
    to.tensor("gate_bias", options.gate_bias, dispatch::Use::read);
    to.tensor("down_bias", options.down_bias, dispatch::Use::read);
    to.value(options.gate_limit);
    to.value(options.gate_alpha);
    to.value(options.up_offset);
    to.tensor("up_scale", options.up_scale, dispatch::Use::read);
    to.tensor("gate_scale", options.gate_scale, dispatch::Use::read);
    to.tensor("down_scale", options.down_scale, dispatch::Use::read);
    to.value(options.up_weights);
    to.value(options.down_weights);
    to.tensor("residual", options.residual, dispatch::Use::in_place);
    to.scratch(options.scratch);
  }
};

struct MoeBackwardArguments {
  static constexpr const char* name = "moe_backward";
  static constexpr std::size_t tensor_count = 19;
  static constexpr std::size_t value_count = 16;

  const Tensor& grad_out;
  const Tensor& x;
  const Tensor& router_logits;
  const Tensor& up;
  const Tensor& down;
  const MoeBackwardOptions& options = dispatch::defaults<MoeBackwardOptions>;

  void visit(dispatch::Signature& to) const {
    to.tensor("grad_out", grad_out, dispatch::Use::read);
    to.tensor("x", x, dispatch::Use::read);
    to.tensor("router_logits", router_logits, dispatch::Use::read);
    to.tensor("up", up, dispatch::Use::read);
    to.tensor("down", down, dispatch::Use::read);
    to.tensor("gate", options.gate, dispatch::Use::read);
    to.value(options.top_k);
    to.value(options.scoring);
    to.value(options.renormalize);
    to.tensor("router_bias", options.router_bias, dispatch::Use::read);
    to.value(options.groups);
    to.value(options.top_groups);
    to.value(options.routed_scale);
    to.tensor("expert_ids", options.expert_ids, dispatch::Use::read);
    to.value(options.experts);
    to.value(options.first_expert);
    to.value(options.activation);
    to.value(options.interleaved);
    to.tensor("up_bias", options.up_bias, dispatch::Use::read);
    to.tensor("gate_bias", options.gate_bias, dispatch::Use::read);
    to.tensor("down_bias", options.down_bias, dispatch::Use::read);
    to.value(options.gate_limit);
    to.value(options.gate_alpha);
    to.value(options.up_offset);
    to.value(options.up_weights);
    to.value(options.down_weights);
    to.tensor("grad_x", options.grad_x, dispatch::Use::write);
    to.tensor("grad_router_logits", options.grad_router_logits, dispatch::Use::write);
    to.tensor("grad_up", options.grad_up, dispatch::Use::write);
    to.tensor("grad_down", options.grad_down, dispatch::Use::write);
    to.tensor("grad_gate", options.grad_gate, dispatch::Use::write);
    to.tensor("grad_up_bias", options.grad_up_bias, dispatch::Use::write);
    to.tensor("grad_gate_bias", options.grad_gate_bias, dispatch::Use::write);
    to.tensor("grad_down_bias", options.grad_down_bias, dispatch::Use::write);
    to.scratch(options.scratch);
  }
};

Problem parse_moe(const dispatch::Fields::Values& values);
Problem parse_moe_backward(const dispatch::Fields::Values& values);

}  // namespace tilemint::ops
