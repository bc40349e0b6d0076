// Written by scripts/generate from src/ops/merge_attention/schema.toml. Do not edit.
// schema ed438cf2073420b0
#pragma once

#include "dispatch/fields.hpp"
#include "dispatch/signature.hpp"
#include "tilemint/merge_attention.hpp"

namespace tilemint::ops {

struct MergeAttentionArguments {
  static constexpr const char* name = "merge_attention";
  static constexpr std::size_t tensor_count = 4;
  static constexpr std::size_t value_count = 0;

  const Tensor& outs;
  const Tensor& lses;
  const Tensor& out;
  const std::optional<Tensor>& lse;

  void visit(dispatch::Signature& to) const {
    to.tensor("outs", outs, dispatch::Use::read);
    to.tensor("lses", lses, dispatch::Use::read);
    to.tensor("out", out, dispatch::Use::write);
    to.tensor("lse", lse, dispatch::Use::write);
  }
};

Problem parse_merge_attention(const dispatch::Fields::Values& values);

}  // namespace tilemint::ops
