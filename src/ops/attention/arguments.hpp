// Written by scripts/generate from src/ops/attention/schema.toml. Do not edit.
// schema 603c96c463bf8ad7
#pragma once

#include "dispatch/fields.hpp"
#include "dispatch/signature.hpp"
#include "tilemint/attention.hpp"

namespace tilemint::ops {

struct AttentionArguments {
  static constexpr const char* name = "attention";
  static constexpr std::size_t tensor_count = 9;
  static constexpr std::size_t value_count = 9;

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
  }
};

Problem parse_attention(const dispatch::Fields::Values& values);

}  // namespace tilemint::ops
