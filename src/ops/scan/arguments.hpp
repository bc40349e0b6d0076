// Written by scripts/generate from src/ops/scan/schema.toml. Do not edit.
// schema 80a2b7c721ee8407
#pragma once

#include "dispatch/fields.hpp"
#include "dispatch/signature.hpp"
#include "tilemint/scan.hpp"

namespace tilemint::ops {

struct ScanArguments {
  static constexpr const char* name = "scan";
  static constexpr std::size_t tensor_count = 3;
  static constexpr std::size_t value_count = 5;

  const Tensor& x;
  const Tensor& out;
  const ScanOptions& options = dispatch::defaults<ScanOptions>;

  void visit(dispatch::Signature& to) const {
    to.tensor("x", x, dispatch::Use::in_place);
    to.tensor("out", out, dispatch::Use::write);
    to.value(options.op);
    to.value(options.exclusive);
    to.extras(options.extras, dispatch::Use::read);
    to.tensor("offsets", options.offsets, dispatch::Use::read);
    to.scratch(options.scratch);
    to.value(options.refuse_narrowing);
  }
};

Problem parse_scan(const dispatch::Fields::Values& values);

}  // namespace tilemint::ops
