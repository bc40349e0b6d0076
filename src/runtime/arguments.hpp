// Checks a launch's arguments against the kernel's description, and writes them as the kernel reads them.
#pragma once

#include "runtime/loaded.hpp"

namespace tilemint::runtime {

inline constexpr int max_argument_bytes = 8192;

/// TMA takes its coordinates as 32-bit integers, and a tile may start a little beyond the edge.
inline constexpr std::int64_t max_operand_extent = (std::int64_t{1} << 31) - 4096;

inline bool is_scalar(const tile::abi::Parameter& parameter) {
  return parameter.kind == tile::abi::Kind::scalar || parameter.kind == tile::abi::Kind::enumeration;
}
/// Of a scalar whose type is an element type.
bool takes_real(const tile::abi::Parameter& parameter);

/// Their count, kinds, types, ranks and ranges. It does not look at memory.
void check_arguments(const Loaded& kernel, std::span<const Argument> arguments);

/// Null if a kernel on this stream can use the tensor; otherwise the end of a sentence about it.
std::optional<std::string> why_unusable(StreamRef stream, const Tensor& tensor);

/// The arguments have been checked, and the operands among them are aligned.
void write_arguments(const tile::abi::Description& description, std::span<const Argument> arguments, std::byte* block);

/// Gives a tensor that write_arguments has put in the block another address.
void move_argument(const tile::abi::Parameter& parameter, void* data, std::byte* block);

}  // namespace tilemint::runtime
