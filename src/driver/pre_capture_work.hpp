// The work that a stream had queued before it entered a capture. That work may still use a buffer which is freed during
// the capture, and the graph's launches need not follow it.
//
// While the stream is being captured no event can mark that work, and an event for the whole context would invalidate
// every capture in it. So it is marked before the capture where the library sees that begin, and otherwise as soon
// afterwards as the stream is known to exist: at any time if it is the library's own, and else when it is passed in
// again.
#pragma once

#include <memory>
#include <optional>
#include <vector>

#include "driver/context.hpp"
#include "tilemint/event.hpp"

namespace tilemint::driver {

class PreCaptureWork {
 public:
  /// All that the stream has queued so far outside a capture. A context of its device is current.
  static std::shared_ptr<PreCaptureWork> of(StreamRef stream);

  /// Marks what is unmarked on this stream, unless it is still being captured.
  static void mark_on(StreamRef stream);
  static void mark_on_own_streams();

  /// For a caller that is about to wait for the whole context, and then calls set_done() on each.
  static std::vector<std::shared_ptr<PreCaptureWork>> unmarked_in(CUcontext context);
  void set_done();

  static void add_own_stream(CUstream stream);
  /// One that has unmarked work lasts until that is marked.
  static void destroy_own_stream(StreamRef stream);

  explicit PreCaptureWork(StreamRef stream) : stream_(stream), context_(parent_context_of(stream.handle())) {}

  [[nodiscard]] CUstream stream() const { return stream_.handle(); }
  [[nodiscard]] bool is_done() const;

 private:
  /// These need the lock.
  bool mark();
  template <class Wanted>
  static void mark_each(Wanted is_wanted);

  StreamRef stream_;
  CUcontext context_;
  bool is_marked_ = false;
  std::optional<Event> end_;
};

/// Whether the event's work has ended, or never will since its context is lost. It does not invalidate a capture.
bool has_ended(const Event& event);

}  // namespace tilemint::driver
