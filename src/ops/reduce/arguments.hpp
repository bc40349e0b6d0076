// Written by scripts/generate from src/ops/reduce/schema.toml. Do not edit.
// schema 45d50f90d09b9423
#pragma once

#include "dispatch/fields.hpp"
#include "dispatch/signature.hpp"
#include "tilemint/reduce.hpp"

namespace tilemint::ops {

struct ReduceArguments {
  static constexpr const char* name = "reduce";
  static constexpr std::size_t tensor_count = 3;
  static constexpr std::size_t value_count = 4;

  const Tensor& x;
  const Tensor& out;
  const ReduceOptions& options = dispatch::defaults<ReduceOptions>;

  void visit(dispatch::Signature& to) const {
    to.tensor("x", x, dispatch::Use::read);
    to.tensor("out", out, dispatch::Use::write);
    to.value(options.op);
    to.extras(options.extras, dispatch::Use::read);
    to.tensor("offsets", options.offsets, dispatch::Use::read);
    to.scratch(options.scratch);
    to.value(options.refuse_narrowing);
  }
};

Problem parse_reduce(const dispatch::Fields::Values& values);

}  // namespace tilemint::ops
