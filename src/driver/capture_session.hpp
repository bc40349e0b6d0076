#pragma once

#include <functional>
#include <memory>

#include "driver/capture.hpp"

namespace tilemint::detail {

/// One capture, from its beginning to its end. It does not restrict what this or other threads may call.
class CaptureSession {
 public:
  /// Into a new graph.
  explicit CaptureSession(StreamRef stream);
  /// Into `body`, which belongs to a node of the graph that `outer` is being captured into.
  CaptureSession(StreamRef stream, CUgraph body, StreamRef outer);
  CaptureSession(const CaptureSession&) = delete;
  CaptureSession& operator=(const CaptureSession&) = delete;
  ~CaptureSession();

  [[nodiscard]] StreamRef stream() const { return stream_; }
  [[nodiscard]] bool is_open() const { return memory_ != nullptr; }

  /// Ends the capture, also when it throws. A new graph is then the caller's, for destroy_graph().
  CUgraph finish();

  /// Of a body: makes the end of the library's capture around it fail.
  void mark_failed();

  /// Of a body: ends it, when the capture around it is about to end. It must not throw.
  std::function<void()> end_early = [this] { abandon(); };

 private:
  void register_capture(std::shared_ptr<driver::GraphMemory> memory);
  void abandon() noexcept;
  CUresult end(CUgraph& graph);
  /// Returns whether there were any.
  bool end_open_bodies() const noexcept;

  StreamRef stream_;
  std::shared_ptr<driver::GraphMemory> memory_;  ///< Null once it has ended.
  bool makes_graph_;
  cuuint64_t id_ = 0;
  cuuint64_t outer_id_ = 0;
};

}  // namespace tilemint::detail
