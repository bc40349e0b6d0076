#pragma once

#include <optional>
#include <string>

#include "tilemint/pool.hpp"
#include "tilemint/stream.hpp"

namespace tilemint::driver {

/// Managed memory is on every device.
bool is_on_device(Device device, const void* pointer);

/// Null if kernels on this stream can use the pointer. Otherwise the end of a sentence about it: "is in host memory".
std::optional<std::string> why_unusable(StreamRef stream, const void* pointer);

/// Throws if that is more than any memory.
std::size_t bytes_of(std::size_t count, std::size_t element_bytes);

// For these the device's context is current. Before they give up, the library releases the memory that it was keeping.

/// In the stream's order, which in a capture makes it a node.
void* allocate(PoolRef pool, CUstream_st* stream, std::size_t bytes);
/// Ready for any stream, whatever is being captured.
void* allocate_now(PoolRef pool, std::size_t bytes);

}  // namespace tilemint::driver
