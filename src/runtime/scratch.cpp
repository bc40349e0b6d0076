#include "runtime/scratch.hpp"

#include <utility>

#include "base/fail.hpp"
#include "base/integers.hpp"
#include "driver/memory.hpp"

namespace tilemint::runtime {

ScratchArena::ScratchArena(StreamRef stream, Scratch given, std::size_t bytes, std::string_view user) : left_(bytes) {
  if (bytes == 0) return;
  if (given.data == nullptr && given.bytes == 0) {
    next_ = static_cast<std::byte*>(owned_.emplace(stream, bytes).data());
    return;
  }
  if (given.bytes < bytes) refuse("{}: the scratch has {} bytes, but this call needs {}", user, given.bytes, bytes);
  if (const auto why = driver::why_unusable(stream, given.data)) refuse("{}: the scratch {}", user, *why);
  if (!is_aligned(given.data, scratch_alignment)) {
    refuse("{}: the scratch, at {}, is not aligned to {} bytes", user, given.data, scratch_alignment);
  }
  next_ = static_cast<std::byte*>(given.data);
}

void* ScratchArena::take(std::size_t bytes) {
  if (bytes > left_) fail(Status::internal, "a call asked for {} bytes of scratch with {} left", bytes, left_);
  left_ -= bytes;
  return std::exchange(next_, next_ + bytes);
}

}  // namespace tilemint::runtime
