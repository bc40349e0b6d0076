// The state that the library keeps for each device, and guards that lend it to the calling thread.
#pragma once

#include "driver/api.hpp"
#include "tilemint/device.hpp"

namespace tilemint::driver {

inline constexpr int max_devices = 32;

CUdevice handle_of(Device device);

/// Retained at first use, and for good.
CUcontext primary_context(Device device);

/// The calling thread's context if that is on the device, and otherwise the primary one.
CUcontext current_context(Device device);

/// current_context(), for a caller that keeps it and asks still_exists() before it makes it current again.
CUcontext watch_current_context(Device device);
bool still_exists(CUcontext watched);

/// A green context comes in the form of an ordinary one. Some context is current.
CUcontext context_of(CUstream stream);

/// The same, but for a green context it is the primary one, whose events it shares.
CUcontext parent_context_of(CUstream stream);

/// The device's target, with the multiprocessors and clusters of one of its contexts. It stays valid for good.
const Target& target_of(Device device, CUcontext context);

/// The library's own pool, so that its release threshold does not touch the host program's.
CUmemoryPool memory_pool(Device device);

/// For allocating and freeing the memory of graphs. It is never captured, and runs nothing.
CUstream side_stream(Device device);

/// Makes a context current until it leaves scope. What must outlive the host program's own contexts, or serve all of
/// them, is made in primary_context().
class ContextGuard {
 public:
  explicit ContextGuard(CUcontext context);
  /// Of current_context().
  explicit ContextGuard(Device device);
  ContextGuard(const ContextGuard&) = delete;
  ContextGuard& operator=(const ContextGuard&) = delete;
  ~ContextGuard();

 private:
  void push(CUcontext context);

  const Api& api_ = api();
  bool pushed_ = false;
};

/// Lets this thread do one-time set-up while a stream is being captured, without invalidating the capture.
class RelaxedCapture {
 public:
  RelaxedCapture() { api_.cuThreadExchangeStreamCaptureMode(&mode_); }
  RelaxedCapture(const RelaxedCapture&) = delete;
  RelaxedCapture& operator=(const RelaxedCapture&) = delete;
  ~RelaxedCapture() { api_.cuThreadExchangeStreamCaptureMode(&mode_); }

 private:
  const Api& api_ = api();
  CUstreamCaptureMode mode_ = CU_STREAM_CAPTURE_MODE_RELAXED;
};

/// For destructors: frees something in the device's context. At exit or after a fork the driver may be gone, and
/// then there is nothing left to free.
template <class Release>
void release_quietly(Device device, Release release) noexcept {
  try {
    const ContextGuard guard(device);
    release(api());
  } catch (const std::exception&) {
  }
}

}  // namespace tilemint::driver
