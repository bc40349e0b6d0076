// Written by scripts/generate from src/ops/rope/schema.toml. Do not edit.
// schema 81b9d1089f4f4f89
#pragma once

#include "dispatch/fields.hpp"
#include "dispatch/signature.hpp"
#include "tilemint/rope.hpp"

namespace tilemint::ops {

struct RopeArguments {
  static constexpr const char* name = "rope";
  static constexpr std::size_t tensor_count = 5;
  static constexpr std::size_t value_count = 2;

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
    to.value(options.inverse);
  }
};

struct RopeAppendKvArguments {
  static constexpr const char* name = "rope_append_kv";
  static constexpr std::size_t tensor_count = 17;
  static constexpr std::size_t value_count = 5;

  const Tensor& q;
  const Tensor& k;
  const Tensor& v;
  const Tensor& cos;
  const Tensor& sin;
  const Tensor& k_cache;
  const Tensor& v_cache;
  const Tensor& key_lengths;
  const Tensor& out;
  const RopeAppendOptions& options = dispatch::defaults<RopeAppendOptions>;

  void visit(dispatch::Signature& to) const {
    to.tensor("q", q, dispatch::Use::in_place);
    to.tensor("k", k, dispatch::Use::read);
    to.tensor("v", v, dispatch::Use::read);
    to.tensor("cos", cos, dispatch::Use::read);
    to.tensor("sin", sin, dispatch::Use::read);
    to.tensor("k_cache", k_cache, dispatch::Use::write);
    to.tensor("v_cache", v_cache, dispatch::Use::write);
    to.tensor("key_lengths", key_lengths, dispatch::Use::read);
    to.tensor("out", out, dispatch::Use::write);
    to.tensor("positions", options.positions, dispatch::Use::read);
    to.value(options.interleaved);
    to.tensor("q_weight", options.q_weight, dispatch::Use::read);
    to.tensor("k_weight", options.k_weight, dispatch::Use::read);
    to.value(options.eps);
    to.value(options.zero_centered);
    to.tensor("offsets", options.offsets, dispatch::Use::read);
    to.tensor("page_table", options.page_table, dispatch::Use::read);
    to.tensor("cache_rows", options.cache_rows, dispatch::Use::read);
    to.tensor("k_scale", options.k_scale, dispatch::Use::read);
    to.tensor("v_scale", options.v_scale, dispatch::Use::read);
    to.value(options.k_scale_value);
    to.value(options.v_scale_value);
  }
};

Problem parse_rope(const dispatch::Fields::Values& values);
Problem parse_rope_append_kv(const dispatch::Fields::Values& values);

}  // namespace tilemint::ops
