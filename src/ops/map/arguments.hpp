// Written by scripts/generate from src/ops/map/schema.toml. Do not edit.
// schema f8f7848ff5b509dc
#pragma once

#include "dispatch/fields.hpp"
#include "dispatch/signature.hpp"
#include "tilemint/map.hpp"

namespace tilemint::ops {

struct MapArguments {
  static constexpr const char* name = "map";
  static constexpr std::size_t tensor_count = 1;
  static constexpr std::size_t value_count = 3;

  const Expression& expression;
  std::span<const Argument> operands;
  const Tensor& out;
  const MapOptions& options = dispatch::defaults<MapOptions>;

  void visit(dispatch::Signature& to) const {
    to.value(expression);
    to.extras(operands, dispatch::Use::in_place);
    to.tensor("out", out, dispatch::Use::write);
    to.value(options.refuse_narrowing);
  }
};

Problem parse_map(const dispatch::Fields::Values& values);

}  // namespace tilemint::ops
