// Lets a __global__ function take the language's element types and tensors.
#pragma once

#include "instance/own_types.cuh"
#include "instance/plain.cuh"
#include "tile/tensor.cuh"

namespace tilemint_plain {

// clang-format off
template <> struct Element<::tile::f16> : Element<::__half> {};
template <> struct Element<::tile::bf16> : Element<::__nv_bfloat16> {};
template <> struct Element<::tile::e4m3> : Element<::__nv_fp8_e4m3> {};
template <> struct Element<::tile::e5m2> : Element<::__nv_fp8_e5m2> {};
template <> struct Element<::tile::e8m0> : Element<::__nv_fp8_e8m0> {};
template <> struct Element<::tile::tf32> : Element<::__nv_tf32> {};
// clang-format on

template <class T, int dimensions>
struct Parameter<::tile::Tensor<T, dimensions>, false> : Element<T> {
  enum { kind = static_cast<int>(::tile::abi::Kind::tensor), rank = dimensions };
};

}  // namespace tilemint_plain
