#pragma once

#include <functional>

#include "driver/capture_session.hpp"

namespace tilemint::driver {

/// A conditional node at the end of a capture, with a stream whose work goes into its body.
class ConditionalNode {
 public:
  /// Queues a kernel that sets the condition of this handle.
  using SetCondition = std::function<void(StreamRef stream, std::uint64_t handle)>;

  ConditionalNode(StreamRef outer, bool loops, const SetCondition& set_condition);

  [[nodiscard]] std::uint64_t handle() const { return handle_; }
  [[nodiscard]] detail::CaptureSession& body() { return *session_; }
  /// Whether the body, which is open, has no work yet.
  [[nodiscard]] bool is_empty() const;

 private:
  struct Destroy {
    Device device;
    void operator()(CUstream stream) const noexcept;
  };

  CUgraphConditionalHandle handle_ = 0;
  std::unique_ptr<CUstream_st, Destroy> stream_;
  std::unique_ptr<detail::CaptureSession> session_;
};

}  // namespace tilemint::driver
