// Written by scripts/generate from src/ops/sort/schema.toml. Do not edit.
// schema c7e0ccd00704e5fe
#pragma once

#include "dispatch/fields.hpp"
#include "dispatch/signature.hpp"
#include "tilemint/sort.hpp"

namespace tilemint::ops {

struct SortArguments {
  static constexpr const char* name = "sort";
  static constexpr std::size_t tensor_count = 4;
  static constexpr std::size_t value_count = 2;

  const Tensor& x;
  const Tensor& values;
  const Tensor& indices;
  const SortOptions& options = dispatch::defaults<SortOptions>;

  void visit(dispatch::Signature& to) const {
    to.tensor("x", x, dispatch::Use::in_place);
    to.tensor("values", values, dispatch::Use::write);
    to.tensor("indices", indices, dispatch::Use::write);
    to.value(options.descending);
    to.tensor("offsets", options.offsets, dispatch::Use::read);
    to.scratch(options.scratch);
  }
};

struct SortKeysArguments {
  static constexpr const char* name = "sort_keys";
  static constexpr std::size_t tensor_count = 3;
  static constexpr std::size_t value_count = 2;

  const Tensor& x;
  const Tensor& out;
  const SortOptions& options = dispatch::defaults<SortOptions>;

  void visit(dispatch::Signature& to) const {
    to.tensor("x", x, dispatch::Use::in_place);
    to.tensor("out", out, dispatch::Use::write);
    to.value(options.descending);
    to.tensor("offsets", options.offsets, dispatch::Use::read);
    to.scratch(options.scratch);
  }
};

struct SortPairsArguments {
  static constexpr const char* name = "sort_pairs";
  static constexpr std::size_t tensor_count = 5;
  static constexpr std::size_t value_count = 2;

  const Tensor& keys;
  const Tensor& values;
  const Tensor& sorted_keys;
  const Tensor& sorted_values;
  const SortOptions& options = dispatch::defaults<SortOptions>;

  void visit(dispatch::Signature& to) const {
    to.tensor("keys", keys, dispatch::Use::in_place);
    to.tensor("values", values, dispatch::Use::in_place);
    to.tensor("sorted_keys", sorted_keys, dispatch::Use::write);
    to.tensor("sorted_values", sorted_values, dispatch::Use::write);
    to.value(options.descending);
    to.tensor("offsets", options.offsets, dispatch::Use::read);
    to.scratch(options.scratch);
  }
};

Problem parse_sort(const dispatch::Fields::Values& values);
Problem parse_sort_keys(const dispatch::Fields::Values& values);
Problem parse_sort_pairs(const dispatch::Fields::Values& values);

}  // namespace tilemint::ops
