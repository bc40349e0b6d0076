// Written by scripts/generate from src/ops/top_k/schema.toml. Do not edit.
// schema 7382fe037c1ad363
#pragma once

#include "dispatch/fields.hpp"
#include "dispatch/signature.hpp"
#include "tilemint/top_k.hpp"

namespace tilemint::ops {

struct TopKArguments {
  static constexpr const char* name = "top_k";
  static constexpr std::size_t tensor_count = 3;
  static constexpr std::size_t value_count = 3;

  const Tensor& x;
  const Tensor& values;
  const Tensor& indices;
  const TopKOptions& options = dispatch::defaults<TopKOptions>;

  void visit(dispatch::Signature& to) const {
    to.tensor("x", x, dispatch::Use::read);
    to.tensor("values", values, dispatch::Use::write);
    to.tensor("indices", indices, dispatch::Use::write);
    to.value(options.largest);
    to.value(options.sorted);
    to.scratch(options.scratch);
  }
};

Problem parse_top_k(const dispatch::Fields::Values& values);

}  // namespace tilemint::ops
