// The last steps of every launch. The device's context is current, and the arguments have been checked.
#pragma once

#include "runtime/arguments.hpp"

namespace tilemint::runtime {

/// The grid that the caller asked for, or else one that suits the kernel, the stream and the tensors.
driver::LaunchShape shape_for(const Loaded& kernel, StreamRef stream, std::span<const Argument> arguments,
                              const LaunchOptions& options);

/// A tile kernel's shape on `blocks` blocks, or on fewer if it is persistent and the stream cannot run them all at
/// once. With a split, each of those becomes a cluster of that many.
driver::LaunchShape shape_with(const Loaded& kernel, StreamRef stream, std::int64_t blocks, int split = 1,
                               bool is_persistent = true);

/// `block` has the arguments as write_arguments() left them.
void queue(const Loaded& kernel, StreamRef stream, const driver::LaunchShape& shape, std::byte* block);

/// The operands are aligned.
void launch(const Loaded& kernel, StreamRef stream, std::span<const Argument> arguments,
            const driver::LaunchShape& shape);

}  // namespace tilemint::runtime
