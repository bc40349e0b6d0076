// Written by scripts/generate from src/ops/append_kv/schema.toml. Do not edit.
// schema 3e771f34685ea7bd
#pragma once

#include "dispatch/fields.hpp"
#include "dispatch/signature.hpp"
#include "tilemint/append_kv.hpp"

namespace tilemint::ops {

struct AppendKvArguments {
  static constexpr const char* name = "append_kv";
  static constexpr std::size_t tensor_count = 10;
  static constexpr std::size_t value_count = 2;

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
    to.tensor("cache_rows", options.cache_rows, dispatch::Use::read);
    to.tensor("k_scale", options.k_scale, dispatch::Use::read);
    to.tensor("v_scale", options.v_scale, dispatch::Use::read);
    to.value(options.k_scale_value);
    to.value(options.v_scale_value);
  }
};

struct ScatterKvArguments {
  static constexpr const char* name = "scatter_kv";
  static constexpr std::size_t tensor_count = 7;
  static constexpr std::size_t value_count = 2;

  const Tensor& k;
  const Tensor& v;
  const Tensor& k_cache;
  const Tensor& v_cache;
  const Tensor& slots;
  const ScatterOptions& options = dispatch::defaults<ScatterOptions>;

  void visit(dispatch::Signature& to) const {
    to.tensor("k", k, dispatch::Use::read);
    to.tensor("v", v, dispatch::Use::read);
    to.tensor("k_cache", k_cache, dispatch::Use::write);
    to.tensor("v_cache", v_cache, dispatch::Use::write);
    to.tensor("slots", slots, dispatch::Use::read);
    to.tensor("k_scale", options.k_scale, dispatch::Use::read);
    to.tensor("v_scale", options.v_scale, dispatch::Use::read);
    to.value(options.k_scale_value);
    to.value(options.v_scale_value);
  }
};

Problem parse_append_kv(const dispatch::Fields::Values& values);
Problem parse_scatter_kv(const dispatch::Fields::Values& values);

}  // namespace tilemint::ops
