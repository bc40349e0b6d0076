#pragma once

#include <functional>
#include <memory>

#include "driver/capture.hpp"

namespace tilemint::detail {

/// One capture, from its beginning to its end. It does not restrict what this or other threads may call.
class Recording {
 public:
  /// Into a new graph.
  explicit Recording(StreamRef stream);
  /// Into `body`, which belongs to a node of the graph that `outer` is being captured into.
  Recording(StreamRef stream, CUgraph body, StreamRef outer);
  Recording(const Recording&) = delete;
  Recording& operator=(const Recording&) = delete;
  ~Recording();

  [[nodiscard]] StreamRef stream() const { return stream_; }
  [[nodiscard]] bool is_open() const { return memory_ != nullptr; }

  /// Ends the capture, also when it throws. A new graph is then the caller's, for destroy_graph().
  CUgraph finish();

  /// Of a body: makes the end of the library's capture around it fail.
  void condemn();

  /// Of a body: ends it, when the capture around it is about to end. It must not throw.
  std::function<void()> cut_short = [this] { abandon(); };

 private:
  void enrol(std::shared_ptr<driver::GraphMemory> memory);
  void abandon() noexcept;
  CUresult end(CUgraph& graph);
  /// Gives whether there were any.
  bool cut_open_bodies() const noexcept;

  StreamRef stream_;
  std::shared_ptr<driver::GraphMemory> memory_;  ///< Null once it has ended.
  bool makes_graph_;
  cuuint64_t id_ = 0;
  cuuint64_t outer_id_ = 0;
};

}  // namespace tilemint::detail
