// Written by scripts/generate from src/ops/rope/schema.toml. Do not edit.
// schema ee4f7b8861bba46e
#pragma once

#include "dispatch/fields.hpp"
#include "dispatch/signature.hpp"
#include "tilemint/rope.hpp"

namespace tilemint::ops {

struct RopeArguments {
  static constexpr const char* name = "rope";
  static constexpr std::size_t tensor_count = 5;
  static constexpr std::size_t value_count = 1;

  const Tensor& x;
  const Tensor& cos;
  const Tensor& sin;
  const Tensor& out;
  const RopeOptions& options = dispatch::defaults<RopeOptions>;

  void visit(dispatch::Signature& to) const {
    to.tensor("x", x, dispatch::Use::in_place);
    to.tensor("cos", cos, dispatch::Use::read);
    to.tensor("sin", sin, dispatch::Use::read);
    to.tensor("out", out, dispatch::Use::write);
    to.tensor("positions", options.positions, dispatch::Use::read);
    to.value(options.interleaved);
  }
};

Problem parse_rope(const dispatch::Fields::Values& values);

}  // namespace tilemint::ops
