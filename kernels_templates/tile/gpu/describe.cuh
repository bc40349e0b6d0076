// Describes one parameter of a kernel to the library.
#pragma once

#include "tile/tensor.cuh"

namespace tile::detail {

template <class T>
inline constexpr abi::Parameter described{.kind = abi::Kind::scalar, .type = type_code<T>(), .bytes = sizeof(T)};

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

}  // namespace tile::detail
