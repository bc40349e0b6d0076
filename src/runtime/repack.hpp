// Inputs and Outputs move in aligned pieces of 16 bytes. A tensor that is laid out otherwise goes through a copy.
#pragma once

#include "runtime/launch.hpp"
#include "runtime/scratch.hpp"

namespace tilemint::runtime {

/// Whether a tensor can be an operand as it is, with its last dimension, or the one before, contiguous.
bool is_aligned_operand(const Tensor& tensor, bool column_major, bool written = false);

/// Whether the dimension before the last has the closer elements.
bool leans_column_major(const Tensor& tensor);

/// The scratch for a packed copy.
std::size_t packed_bytes(const Tensor& tensor, bool column_major);

/// A tensor of the same shape in those bytes, aligned, and not yet filled. Leading dimensions of stride 0 stay so.
Tensor packed_like(const Tensor& tensor, bool column_major, void* data);

/// The kernel that copies tensors of this type and rank; `crosswise` if their contiguous dimensions differ.
const Kernel& copy_kernel(DType dtype, int rank, bool crosswise);

/// Its arguments, for tensors of one shape, one of which came from packed_like.
std::array<Tensor, 2> copy_operands(const Tensor& from, const Tensor& to, bool column_major);

std::size_t repacking_bytes(const tile::abi::Description& description, std::span<const Argument> arguments);

/// Like launch, for operands of any layout.
void launch_repacking(const Loaded& kernel, StreamRef stream, std::span<const Argument> arguments,
                      const driver::LaunchShape& shape, Scratch scratch);

/// The copy kernel for an unaligned operand.
struct Repack {
  DType dtype;
  int rank;
  bool crosswise;
};

/// Those that launch_repacking needs.
std::vector<Repack> repacks_for(const tile::abi::Description& description, std::span<const Argument> arguments);

}  // namespace tilemint::runtime
