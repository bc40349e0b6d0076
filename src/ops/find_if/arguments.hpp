// Written by scripts/generate from src/ops/find_if/schema.toml. Do not edit.
// schema bfbc5d9bb890eac2
#pragma once

#include "dispatch/fields.hpp"
#include "dispatch/signature.hpp"
#include "tilemint/find_if.hpp"

namespace tilemint::ops {

struct FindIfArguments {
  static constexpr const char* name = "find_if";
  static constexpr std::size_t tensor_count = 2;
  static constexpr std::size_t value_count = 2;

  const Tensor& x;
  const Expression& predicate;
  const Tensor& out;
  const FindOptions& options = dispatch::defaults<FindOptions>;

  void visit(dispatch::Signature& to) const {
    to.tensor("x", x, dispatch::Use::read);
    to.value(predicate);
    to.tensor("out", out, dispatch::Use::write);
    to.extras(options.extras, dispatch::Use::read);
  }
};

Problem parse_find_if(const dispatch::Fields::Values& values);

}  // namespace tilemint::ops
