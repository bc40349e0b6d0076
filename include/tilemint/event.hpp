#pragma once

#include <chrono>

#include "tilemint/stream.hpp"

struct CUctx_st;
struct CUevent_st;

namespace tilemint {

struct EventOptions {
  bool timing = true;  ///< Without it, an event is cheaper to record and to wait for.
};

/// Owns an event: a point in a stream's work.
class TILEMINT_API Event {
 public:
  explicit Event(Device device, EventOptions options = {});
  Event(Event&& other) noexcept;
  Event& operator=(Event&& other) noexcept;
  ~Event();

  [[nodiscard]] CUevent_st* handle() const noexcept { return handle_; }

  /// The stream must be of the event's device. CUDA ties an event to one context and its green contexts, so a stream of
  /// another gives this one a new handle.
  void record(StreamRef stream);
  void synchronize() const;
  [[nodiscard]] bool is_done() const;

  /// Waits for both events, and returns the GPU's time from `start` to this one.
  [[nodiscard]] std::chrono::duration<double, std::milli> since(const Event& start) const;

 private:
  Event(Device device, EventOptions options, CUctx_st* context);

  Device device_;
  EventOptions options_;
  bool recorded_ = false;
  CUctx_st* context_ = nullptr;
  CUevent_st* handle_ = nullptr;
};

}  // namespace tilemint
