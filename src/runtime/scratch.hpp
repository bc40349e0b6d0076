#pragma once

#include <optional>

#include "tilemint/buffer.hpp"

namespace tilemint::runtime {

inline constexpr std::size_t scratch_alignment = 256;

/// One call's scratch: the caller's, or else memory allocated and freed in the stream's order. That is safe on any
/// number of streams at once, and in a capture it becomes memory that the graph owns.
class ScratchArena {
 public:
  /// `user` names the call, for messages.
  ScratchArena(StreamRef stream, Scratch given, std::size_t bytes, std::string_view user);

  /// `bytes` is a multiple of scratch_alignment.
  void* take(std::size_t bytes);

 private:
  std::optional<RawBuffer> owned_;
  std::byte* next_ = nullptr;
  std::size_t left_;
};

}  // namespace tilemint::runtime
