// Describes one parameter of a kernel to the library. Plain CUDA kernels use this header without the language.
#pragma once

#include "tile/tensor.cuh"

struct __half;
struct __nv_bfloat16;
struct __nv_fp8_e4m3;
struct __nv_fp8_e5m2;
struct __nv_fp8_e8m0;
struct __nv_tf32;

namespace tile::detail {

template <class T>
constexpr abi::Type argument_type() {
  if (is_same_v<T, __half>) return abi::Type::f16;
  if (is_same_v<T, __nv_bfloat16>) return abi::Type::bf16;
  if (is_same_v<T, __nv_fp8_e4m3>) return abi::Type::e4m3;
  if (is_same_v<T, __nv_fp8_e5m2>) return abi::Type::e5m2;
  if (is_same_v<T, __nv_fp8_e8m0>) return abi::Type::e8m0;
  return is_same_v<T, __nv_tf32> ? abi::Type::tf32 : type_code<T>();
}

template <class T>
inline constexpr abi::Parameter described{.kind = abi::Kind::scalar, .type = argument_type<T>(), .bytes = sizeof(T)};

template <class T>
inline constexpr abi::Parameter described<T*>{.kind = abi::Kind::pointer,
                                              .type = argument_type<remove_cvref_t<T>>(),
                                              .bytes = sizeof(T*),
                                              .writable = is_same_v<T, remove_cvref_t<T>>};

template <class T, int rank>
inline constexpr abi::Parameter described<Tensor<T, rank>>{.kind = abi::Kind::tensor,
                                                           .type = type_code<remove_cvref_t<T>>(),
                                                           .bytes = sizeof(Tensor<T, rank>),
                                                           .rank = rank,
                                                           .writable = is_same_v<T, remove_cvref_t<T>>};

/// Adds a parameter at the end of the argument block.
constexpr void append(abi::Description& description, abi::Parameter parameter, int alignment) {
  parameter.offset = round_up(description.argument_bytes, alignment);
  description.argument_bytes = parameter.offset + parameter.bytes;
  description.parameters[description.parameter_count++] = parameter;
}

template <class... P>
constexpr abi::Description describe_function(void (*)(P...)) {
  static_assert(sizeof...(P) <= abi::max_parameters, "a kernel takes at most 32 parameters");
  abi::Description description{.cluster = 1, .fault_offset = -1};
  (append(description, described<P>, alignof(P)), ...);
  return description;
}

}  // namespace tile::detail
