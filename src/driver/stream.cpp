#include "tilemint/stream.hpp"

#include <utility>

#include "driver/capture.hpp"
#include "driver/device_fault.hpp"
#include "driver/pre_capture_work.hpp"
#include "tilemint/event.hpp"

namespace tilemint {

using driver::api;
using driver::check;
using driver::ContextGuard;

StreamRef::StreamRef(Device device, CUstream_st* handle) : device_(device), target_(device.target()), handle_(handle) {
  if (driver::is_special(handle)) return;
  const ContextGuard guard(device);
  target_ = driver::target_of(device, driver::context_of(handle));
}

const Target& StreamRef::target() const noexcept {
  if (!driver::is_special(handle_)) return target_;
  try {
    return driver::target_of(device_, driver::current_context(device_));
  } catch (const std::exception&) {
    return target_;  // whatever is queued next meets the same fault, and reports it
  }
}

void StreamRef::synchronize() const {
  const driver::CallScope call(device_, driver::CallScope::waits);
  if (driver::has_capture_session() && is_capturing())
    refuse("the host cannot wait for a stream that is being captured, since its work runs only in the graph");
  check(api().cuStreamSynchronize(handle_), "wait for the stream");
  driver::PreCaptureWork::mark_on(*this);
  call.raise_fault();
}

void StreamRef::wait(const Event& event) const {
  const ContextGuard guard(device_);
  // This may fork a capture, and then it is the last chance to mark what the stream has queued outside it.
  const bool may_fork = driver::has_capture_session() && !driver::is_legacy(handle_) && !is_capturing();
  const auto earlier = may_fork ? driver::PreCaptureWork::of(*this) : nullptr;
  check(api().cuStreamWaitEvent(handle_, event.handle(), 0), "make the stream wait for an event");
  if (earlier != nullptr) driver::CaptureState(*this).free_after(earlier);
}

void StreamRef::wait(StreamRef other) const {
  Event reached(other.device(), {.timing = false});
  reached.record(other);
  wait(reached);
}

bool StreamRef::is_capturing() const {
  const ContextGuard guard(device_);
  CUstreamCaptureStatus status = CU_STREAM_CAPTURE_STATUS_NONE;
  check(api().cuStreamIsCapturing(handle_, &status), "ask whether the stream is being captured");
  return status != CU_STREAM_CAPTURE_STATUS_NONE;
}

Stream::Stream(Device device) : StreamRef(device) {
  const ContextGuard guard(driver::primary_context(device));
  check(api().cuStreamCreate(&handle_, CU_STREAM_NON_BLOCKING), "create a stream");
  driver::PreCaptureWork::add_own_stream(handle_);
}

Stream::Stream(const Partition& partition) : StreamRef(partition.device()) {
  const ContextGuard guard(driver::primary_context(device_));
  CUcontext context = nullptr;
  check(api().cuCtxFromGreenCtx(&context, partition.handle()), "create a stream");
  target_ = driver::target_of(device_, context);
  check(api().cuGreenCtxStreamCreate(&handle_, partition.handle(), CU_STREAM_NON_BLOCKING, 0), "create a stream");
  driver::PreCaptureWork::add_own_stream(handle_);
}

Stream::Stream(Stream&& other) noexcept : StreamRef(other) { other.handle_ = nullptr; }

Stream& Stream::operator=(Stream&& other) noexcept {
  std::swap<StreamRef>(*this, other);
  return *this;
}

Stream::~Stream() {
  if (handle_ == nullptr) return;
  driver::release_quietly(device_, [&](const driver::Api&) {
    const driver::RelaxedCapture relaxed;
    if (!driver::CaptureState(*this).must_stay_open()) driver::PreCaptureWork::destroy_own_stream(*this);
  });
}

}  // namespace tilemint
