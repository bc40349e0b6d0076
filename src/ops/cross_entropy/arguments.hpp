// Written by scripts/generate from src/ops/cross_entropy/schema.toml. Do not edit.
// schema 8cda149dee36b386
#pragma once

#include "dispatch/fields.hpp"
#include "dispatch/signature.hpp"
#include "tilemint/cross_entropy.hpp"

namespace tilemint::ops {

struct CrossEntropyArguments {
  static constexpr const char* name = "cross_entropy";
  static constexpr std::size_t tensor_count = 3;
  static constexpr std::size_t value_count = 4;

  const Tensor& logits;
  const Tensor& targets;
  const Tensor& out;
  const CrossEntropyOptions& options = dispatch::defaults<CrossEntropyOptions>;

  void visit(dispatch::Signature& to) const {
    to.tensor("logits", logits, dispatch::Use::read);
    to.tensor("targets", targets, dispatch::Use::read);
    to.tensor("out", out, dispatch::Use::write);
    to.value(options.reduction);
    to.value(options.ignore_index);
    to.value(options.soft_cap);
    to.scratch(options.scratch);
  }
};

struct CrossEntropyBackwardArguments {
  static constexpr const char* name = "cross_entropy_backward";
  static constexpr std::size_t tensor_count = 4;
  static constexpr std::size_t value_count = 4;

  const Tensor& grad_out;
  const Tensor& logits;
  const Tensor& targets;
  const Tensor& grad_logits;
  const CrossEntropyOptions& options = dispatch::defaults<CrossEntropyOptions>;

  void visit(dispatch::Signature& to) const {
    to.tensor("grad_out", grad_out, dispatch::Use::read);
    to.tensor("logits", logits, dispatch::Use::in_place);
    to.tensor("targets", targets, dispatch::Use::read);
    to.tensor("grad_logits", grad_logits, dispatch::Use::write);
    to.value(options.reduction);
    to.value(options.ignore_index);
    to.value(options.soft_cap);
    to.scratch(options.scratch);
  }
};

struct LinearCrossEntropyArguments {
  static constexpr const char* name = "linear_cross_entropy";
  static constexpr std::size_t tensor_count = 6;
  static constexpr std::size_t value_count = 4;

  const Tensor& x;
  const Tensor& weight;
  const Tensor& targets;
  const Tensor& out;
  const LinearCrossEntropyOptions& options = dispatch::defaults<LinearCrossEntropyOptions>;

  void visit(dispatch::Signature& to) const {
    to.tensor("x", x, dispatch::Use::read);
    to.tensor("weight", weight, dispatch::Use::read);
    to.tensor("targets", targets, dispatch::Use::read);
    to.tensor("out", out, dispatch::Use::write);
    to.value(options.reduction);
    to.value(options.ignore_index);
    to.value(options.soft_cap);
    to.tensor("grad_x", options.grad_x, dispatch::Use::write);
    to.tensor("grad_weight", options.grad_weight, dispatch::Use::write);
    to.scratch(options.scratch);
  }
};

struct LinearCrossEntropyBackwardArguments {
  static constexpr const char* name = "linear_cross_entropy_backward";
  static constexpr std::size_t tensor_count = 6;
  static constexpr std::size_t value_count = 4;

  const Tensor& grad_out;
  const Tensor& x;
  const Tensor& weight;
  const Tensor& targets;
  const LinearCrossEntropyBackwardOptions& options = dispatch::defaults<LinearCrossEntropyBackwardOptions>;

  void visit(dispatch::Signature& to) const {
    to.tensor("grad_out", grad_out, dispatch::Use::read);
    to.tensor("x", x, dispatch::Use::read);
    to.tensor("weight", weight, dispatch::Use::read);
    to.tensor("targets", targets, dispatch::Use::read);
    to.value(options.reduction);
    to.value(options.ignore_index);
    to.value(options.soft_cap);
    to.tensor("grad_x", options.grad_x, dispatch::Use::write);
    to.tensor("grad_weight", options.grad_weight, dispatch::Use::write);
    to.scratch(options.scratch);
  }
};

Problem parse_cross_entropy(const dispatch::Fields::Values& values);

}  // namespace tilemint::ops
