// Written by scripts/generate from src/ops/quantize/schema.toml. Do not edit.
// schema 759346df21d82f58
#pragma once

#include "dispatch/fields.hpp"
#include "dispatch/signature.hpp"
#include "tilemint/quantize.hpp"

namespace tilemint::ops {

struct QuantizeArguments {
  static constexpr const char* name = "quantize";
  static constexpr std::size_t tensor_count = 3;
  static constexpr std::size_t value_count = 1;

  const Tensor& x;
  ScaleFormat format;
  const Tensor& out;
  const Tensor& scales;

  void visit(dispatch::Signature& to) const {
    to.tensor("x", x, dispatch::Use::read);
    to.value(format);
    to.tensor("out", out, dispatch::Use::write);
    to.tensor("scales", scales, dispatch::Use::write);
  }
};

Problem parse_quantize(const dispatch::Fields::Values& values);

}  // namespace tilemint::ops
