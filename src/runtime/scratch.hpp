#pragma once

#include <memory>
#include <optional>

#include "driver/capture.hpp"
#include "tilemint/allocator.hpp"
#include "tilemint/buffer.hpp"

namespace tilemint::runtime {

inline constexpr std::size_t scratch_alignment = 256;

/// One call's scratch. It is the first there is of: the caller's, the graph's in a capture that the library began, the
/// Allocator's, and the pool's. All are safe on any number of streams at once.
class CallScratch {
 public:
  /// `user` names the call, for messages. The device's context is current.
  CallScratch(StreamRef stream, Scratch given, std::size_t bytes, std::string_view user);
  CallScratch(const CallScratch&) = delete;
  CallScratch& operator=(const CallScratch&) = delete;
  ~CallScratch();

  [[nodiscard]] void* data() const { return data_; }

 private:
  explicit CallScratch(StreamRef stream) : stream_(stream) {}
  void check(std::string_view user, std::string_view what) const;

  StreamRef stream_;
  std::optional<driver::CaptureState> capture_;
  std::shared_ptr<const Allocator> allocator_;
  std::optional<RawBuffer> owned_;
  void* data_ = nullptr;
  std::size_t bytes_ = 0;
};

}  // namespace tilemint::runtime
