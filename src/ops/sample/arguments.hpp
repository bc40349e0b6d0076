// Written by scripts/generate from src/ops/sample/schema.toml. Do not edit.
// schema d3b15f457d5132cf
#pragma once

#include "dispatch/fields.hpp"
#include "dispatch/signature.hpp"
#include "tilemint/sample.hpp"

namespace tilemint::ops {

struct SampleArguments {
  static constexpr const char* name = "sample";
  static constexpr std::size_t tensor_count = 9;
  static constexpr std::size_t value_count = 5;

  const Tensor& logits;
  const Tensor& out;
  const SampleOptions& options = dispatch::defaults<SampleOptions>;

  void visit(dispatch::Signature& to) const {
    to.tensor("logits", logits, dispatch::Use::read);
    to.tensor("out", out, dispatch::Use::write);
    to.tensor("temperature", options.temperature, dispatch::Use::read);
    to.tensor("top_k", options.top_k, dispatch::Use::read);
    to.tensor("top_p", options.top_p, dispatch::Use::read);
    to.tensor("min_p", options.min_p, dispatch::Use::read);
    to.tensor("seed", options.seed, dispatch::Use::read);
    to.tensor("counter", options.counter, dispatch::Use::write);
    to.tensor("logprobs", options.logprobs, dispatch::Use::write);
    to.value(options.temperature_value);
    to.value(options.top_k_value);
    to.value(options.top_p_value);
    to.value(options.min_p_value);
    to.value(options.seed_value);
  }
};

Problem parse_sample(const dispatch::Fields::Values& values);

}  // namespace tilemint::ops
