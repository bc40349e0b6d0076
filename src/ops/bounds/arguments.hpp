// Written by scripts/generate from src/ops/bounds/schema.toml. Do not edit.
// schema 52a5c12c56d19e8f
#pragma once

#include "dispatch/fields.hpp"
#include "dispatch/signature.hpp"
#include "tilemint/bounds.hpp"

namespace tilemint::ops {

struct LowerBoundArguments {
  static constexpr const char* name = "lower_bound";
  static constexpr std::size_t tensor_count = 3;
  static constexpr std::size_t value_count = 1;

  const Tensor& sorted;
  const Tensor& values;
  const Tensor& out;
  const BoundsOptions& options = dispatch::defaults<BoundsOptions>;

  void visit(dispatch::Signature& to) const {
    to.tensor("sorted", sorted, dispatch::Use::read);
    to.tensor("values", values, dispatch::Use::read);
    to.tensor("out", out, dispatch::Use::write);
    to.scratch(options.scratch);
  }
};

struct UpperBoundArguments {
  static constexpr const char* name = "upper_bound";
  static constexpr std::size_t tensor_count = 3;
  static constexpr std::size_t value_count = 1;

  const Tensor& sorted;
  const Tensor& values;
  const Tensor& out;
  const BoundsOptions& options = dispatch::defaults<BoundsOptions>;

  void visit(dispatch::Signature& to) const {
    to.tensor("sorted", sorted, dispatch::Use::read);
    to.tensor("values", values, dispatch::Use::read);
    to.tensor("out", out, dispatch::Use::write);
    to.scratch(options.scratch);
  }
};

Problem parse_lower_bound(const dispatch::Fields::Values& values);
Problem parse_upper_bound(const dispatch::Fields::Values& values);

}  // namespace tilemint::ops
