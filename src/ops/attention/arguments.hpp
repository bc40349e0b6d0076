// Written by scripts/generate from src/ops/attention/schema.toml. Do not edit.
// schema 35f0bc71db2a3fa4
#pragma once

#include "dispatch/fields.hpp"
#include "dispatch/signature.hpp"
#include "tilemint/attention.hpp"

namespace tilemint::ops {

struct AttentionArguments {
  static constexpr const char* name = "attention";
  static constexpr std::size_t tensor_count = 21;
  static constexpr std::size_t value_count = 20;

  const Tensor& q;
  const Tensor& k;
  const Tensor& v;
  const Tensor& out;
  const AttentionOptions& options = dispatch::defaults<AttentionOptions>;

  void visit(dispatch::Signature& to) const {
    to.tensor("q", q, dispatch::Use::read);
    to.tensor("k", k, dispatch::Use::read);
    to.tensor("v", v, dispatch::Use::read);
    to.tensor("out", out, dispatch::Use::write);
    to.value(options.scale);
    to.value(options.causal);
    to.value(options.window);
    to.value(options.soft_cap);
    to.value(options.scoring);
    to.extras(options.extras, dispatch::Use::read);
    to.tensor("lse", options.lse, dispatch::Use::write);
    to.tensor("query_offsets", options.query_offsets, dispatch::Use::read);
    to.tensor("key_offsets", options.key_offsets, dispatch::Use::read);
    to.tensor("key_lengths", options.key_lengths, dispatch::Use::read);
    to.tensor("page_table", options.page_table, dispatch::Use::read);
    to.scratch(options.scratch);
    to.value(options.zero_outside);
    to.value(options.clear_lse_outside);
    to.value(options.window_left);
    to.value(options.window_right);
    to.value(options.chunk);
    to.value(options.alignment);
    to.tensor("mask", options.mask, dispatch::Use::read);
    to.tensor("block_mask", options.block_mask, dispatch::Use::read);
    to.value(options.mask_block);
    to.tensor("sinks", options.sinks, dispatch::Use::read);
    to.tensor("alibi_slopes", options.alibi_slopes, dispatch::Use::read);
    to.tensor("q_scale", options.q_scale, dispatch::Use::read);
    to.tensor("k_scale", options.k_scale, dispatch::Use::read);
    to.tensor("v_scale", options.v_scale, dispatch::Use::read);
    to.value(options.q_scale_value);
    to.value(options.k_scale_value);
    to.value(options.v_scale_value);
    to.tensor("cache_rows", options.cache_rows, dispatch::Use::read);
    to.tensor("left_padding", options.left_padding, dispatch::Use::read);
    to.value(options.batch_invariant);
    to.tensor("schedule", options.schedule, dispatch::Use::read);
    to.tensor("save_schedule", options.save_schedule, dispatch::Use::write);
    to.value(options.dropout);
    to.tensor("seed", options.seed, dispatch::Use::read);
    to.value(options.seed_value);
  }
};

struct AttentionBackwardArguments {
  static constexpr const char* name = "attention_backward";
  static constexpr std::size_t tensor_count = 20;
  static constexpr std::size_t value_count = 13;

  const Tensor& grad_out;
  const Tensor& q;
  const Tensor& k;
  const Tensor& v;
  const Tensor& out;
  const Tensor& lse;
  const Tensor& grad_q;
  const Tensor& grad_k;
  const Tensor& grad_v;
  const AttentionBackwardOptions& options = dispatch::defaults<AttentionBackwardOptions>;

  void visit(dispatch::Signature& to) const {
    to.tensor("grad_out", grad_out, dispatch::Use::read);
    to.tensor("q", q, dispatch::Use::read);
    to.tensor("k", k, dispatch::Use::read);
    to.tensor("v", v, dispatch::Use::read);
    to.tensor("out", out, dispatch::Use::read);
    to.tensor("lse", lse, dispatch::Use::read);
    to.tensor("grad_q", grad_q, dispatch::Use::write);
    to.tensor("grad_k", grad_k, dispatch::Use::write);
    to.tensor("grad_v", grad_v, dispatch::Use::write);
    to.value(options.scale);
    to.value(options.causal);
    to.value(options.window);
    to.value(options.window_left);
    to.value(options.window_right);
    to.value(options.chunk);
    to.value(options.alignment);
    to.value(options.soft_cap);
    to.tensor("query_offsets", options.query_offsets, dispatch::Use::read);
    to.tensor("key_offsets", options.key_offsets, dispatch::Use::read);
    to.tensor("key_lengths", options.key_lengths, dispatch::Use::read);
    to.tensor("left_padding", options.left_padding, dispatch::Use::read);
    to.tensor("mask", options.mask, dispatch::Use::read);
    to.tensor("block_mask", options.block_mask, dispatch::Use::read);
    to.value(options.mask_block);
    to.tensor("sinks", options.sinks, dispatch::Use::read);
    to.tensor("alibi_slopes", options.alibi_slopes, dispatch::Use::read);
    to.value(options.dropout);
    to.tensor("seed", options.seed, dispatch::Use::read);
    to.value(options.seed_value);
    to.tensor("grad_lse", options.grad_lse, dispatch::Use::read);
    to.tensor("grad_sinks", options.grad_sinks, dispatch::Use::write);
    to.value(options.any_order);
    to.scratch(options.scratch);
  }
};

Problem parse_attention(const dispatch::Fields::Values& values);
Problem parse_attention_backward(const dispatch::Fields::Values& values);

}  // namespace tilemint::ops
