// Written by scripts/generate from src/ops/append_kv/schema.toml. Do not edit.
// schema 07b57676d1fd4401
#pragma once

#include "dispatch/fields.hpp"
#include "dispatch/signature.hpp"
#include "tilemint/append_kv.hpp"

namespace tilemint::ops {

struct AppendKvArguments {
  static constexpr const char* name = "append_kv";
  static constexpr std::size_t tensor_count = 7;
  static constexpr std::size_t value_count = 0;

  const Tensor& k;
  const Tensor& v;
  const Tensor& k_cache;
  const Tensor& v_cache;
  const Tensor& key_lengths;
  const AppendOptions& options = dispatch::defaults<AppendOptions>;

  void visit(dispatch::Signature& to) const {
    to.tensor("k", k, dispatch::Use::read);
    to.tensor("v", v, dispatch::Use::read);
    to.tensor("k_cache", k_cache, dispatch::Use::write);
    to.tensor("v_cache", v_cache, dispatch::Use::write);
    to.tensor("key_lengths", key_lengths, dispatch::Use::read);
    to.tensor("offsets", options.offsets, dispatch::Use::read);
    to.tensor("page_table", options.page_table, dispatch::Use::read);
  }
};

Problem parse_append_kv(const dispatch::Fields::Values& values);

}  // namespace tilemint::ops
