// Graph-owned memory: allocations that live as long as a graph does.
//
// The driver's own way, graph memory nodes, costs microseconds at each launch, is not allowed in the body of
// a conditional node, and lets a graph be instantiated only once. So in the library's own captures memory is allocated
// at once, and what is freed passes to the graph.
#pragma once

#include <memory>

#include "driver/context.hpp"
#include "tilemint/detail.hpp"
#include "tilemint/stream.hpp"

namespace tilemint::driver {

class PreCaptureWork;
class GraphMemory;

/// What a stream's capture, if it has one, means for memory.
class CaptureState {
 public:
  /// The device's context is current.
  explicit CaptureState(StreamRef stream);

  [[nodiscard]] bool is_active() const { return status_ != CU_STREAM_CAPTURE_STATUS_NONE; }
  /// Whether a CaptureSession began it.
  [[nodiscard]] bool is_own() const { return memory_ != nullptr; }

  /// Whether it must never be ended, not even by destroying a stream. Once the end of a conditional's body has failed,
  /// the driver has freed that body, and crashes at the end of any capture around it.
  [[nodiscard]] bool must_stay_open() const;

  /// In an own capture: memory for the next work on this stream. Later work may use it again if the capture began on
  /// this stream; the handle of any other may pass to a new stream on a parallel branch.
  [[nodiscard]] void* take_scratch(std::size_t bytes) const;
  void return_scratch(void* data) const;

  /// In any capture: frees this memory once the graph, its executables and their launches are gone.
  void free_with_graph(void* data) const;
  /// In an own capture: keeps the graph's memory until that work has ended too.
  void free_after(std::shared_ptr<PreCaptureWork> work) const;

 private:
  friend class detail::CaptureSession;

  StreamRef stream_;
  CUstreamCaptureStatus status_ = CU_STREAM_CAPTURE_STATUS_NONE;
  cuuint64_t id_ = 0;
  CUgraph graph_ = nullptr;
  std::shared_ptr<GraphMemory> memory_;
  bool began_here_ = false;
};

/// Whether any CaptureSession is under way. It takes no lock.
bool has_capture_session();
bool has_capture_session_on(Device device);

/// Frees the memory of destroyed graphs, once their launches and the work from before them have ended.
void run_deferred_frees() noexcept;

}  // namespace tilemint::driver
