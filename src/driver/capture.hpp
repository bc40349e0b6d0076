// The memory that lives as long as a graph does.
//
// The driver's own way, nodes that allocate and free, costs microseconds at each launch, is not allowed in the body of
// a conditional node, and lets a graph be instantiated only once. So in the library's own captures memory is allocated
// at once, and what is freed passes to the graph.
#pragma once

#include <memory>

#include "driver/context.hpp"
#include "tilemint/detail.hpp"
#include "tilemint/stream.hpp"

namespace tilemint::driver {

class EarlierWork;
class GraphMemory;

/// What a stream's capture, if it has one, means for memory.
class CaptureState {
 public:
  /// The device's context is current.
  explicit CaptureState(StreamRef stream);

  [[nodiscard]] bool is_active() const { return status_ != CU_STREAM_CAPTURE_STATUS_NONE; }
  /// Whether a Recording began it.
  [[nodiscard]] bool is_own() const { return memory_ != nullptr; }

  /// Whether it must never be ended, not even by destroying a stream. Once the end of a conditional's body has failed,
  /// the driver has freed that body, and crashes at the end of any capture around it.
  [[nodiscard]] bool is_stranded() const;

  /// In an own capture: memory for the next work on this stream. Later work may use it again if the capture began on
  /// this stream; the handle of any other may pass to a new stream on a parallel branch.
  [[nodiscard]] void* take_scratch(std::size_t bytes) const;
  void return_scratch(void* data) const;

  /// In any capture: frees this memory once the graph, its executables and their launches are gone.
  void free_with_graph(void* data) const;
  /// In an own capture: keeps the graph's memory until that work has ended too.
  void free_after(std::shared_ptr<EarlierWork> work) const;

 private:
  friend class detail::Recording;

  StreamRef stream_;
  CUstreamCaptureStatus status_ = CU_STREAM_CAPTURE_STATUS_NONE;
  cuuint64_t id_ = 0;
  CUgraph graph_ = nullptr;
  std::shared_ptr<GraphMemory> memory_;
  bool began_here_ = false;
};

/// Whether any Recording is under way. It takes no lock.
bool is_recording_anywhere();
bool is_recording_on(Device device);

/// Frees what graphs that are gone have left, once their launches and the work from before them have ended.
void free_what_graphs_left() noexcept;

}  // namespace tilemint::driver
