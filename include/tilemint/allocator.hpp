#pragma once

#include <cstddef>
#include <functional>

#include "tilemint/stream.hpp"

namespace tilemint {

/// Where calls get the scratch that their caller did not lend them. Any thread that makes a call may run both.
struct Allocator {
  /// Returns memory of the stream's device, aligned to 256 bytes, for work that is queued next on that stream.
  /// Null leaves this request to the library's own pool.
  std::function<void*(StreamRef stream, std::size_t bytes)> allocate;
  /// Comes once that work is queued, not once it is done: the memory is free in the stream's order. If the host
  /// program is capturing the stream, it must stay valid for the graph. This must not throw.
  std::function<void(StreamRef stream, void* data, std::size_t bytes)> release;
};

/// Holds for the whole process. Calls under way finish with the one that they started with.
TILEMINT_API void set_allocator(Allocator allocator);
TILEMINT_API void reset_allocator();

}  // namespace tilemint
