#include "tilemint/event.hpp"

#include <utility>

#include "driver/device_fault.hpp"

namespace tilemint {

using driver::api;
using driver::check;
using driver::ContextGuard;

namespace {

CUcontext context_for_events(Device device) {
  const ContextGuard guard(device);
  return driver::parent_context_of(nullptr);
}

}  // namespace

Event::Event(Device device, EventOptions options) : Event(device, options, context_for_events(device)) {}

Event::Event(Device device, EventOptions options, CUctx_st* context)
    : device_(device), options_(options), context_(context) {
  const ContextGuard guard(context);
  check(api().cuEventCreate(&handle_, options.timing ? CU_EVENT_DEFAULT : CU_EVENT_DISABLE_TIMING), "create an event");
}

Event::Event(Event&& other) noexcept
    : device_(other.device_),
      options_(other.options_),
      recorded_(other.recorded_),
      context_(other.context_),
      handle_(std::exchange(other.handle_, nullptr)) {}

Event& Event::operator=(Event&& other) noexcept {
  std::swap(device_, other.device_);
  std::swap(options_, other.options_);
  std::swap(recorded_, other.recorded_);
  std::swap(context_, other.context_);
  std::swap(handle_, other.handle_);
  return *this;
}

Event::~Event() {
  if (handle_ != nullptr) driver::release_quietly(device_, [&](const auto& cuda) { cuda.cuEventDestroy(handle_); });
}

void Event::record(StreamRef stream) {
  if (stream.device() != device_) {
    refuse("an event of device {} cannot be recorded on a stream of device {}", device_.index(),
           stream.device().index());
  }
  const ContextGuard guard(device_);
  if (CUcontext its = driver::parent_context_of(stream.handle()); its != context_)
    *this = Event(device_, options_, its);
  check(api().cuEventRecord(handle_, stream.handle()), "record an event");
  recorded_ = true;
}

void Event::synchronize() const {
  const driver::CallScope call(device_, driver::CallScope::waits);
  check(api().cuEventSynchronize(handle_), "wait for an event");
  call.raise_fault();
}

bool Event::is_done() const {
  const ContextGuard guard(device_);
  const driver::RelaxedCapture relaxed;  // another stream may be being captured
  const CUresult result = api().cuEventQuery(handle_);
  if (result != CUDA_ERROR_NOT_READY) check(result, "query an event");
  return result == CUDA_SUCCESS;
}

std::chrono::duration<double, std::milli> Event::since(const Event& start) const {
  if (!options_.timing || !start.options_.timing) refuse("an event that was made without timing has no time");
  if (!recorded_ || !start.recorded_) refuse("an event that was never recorded has no time");
  if (device_ != start.device_) {
    refuse("events of devices {} and {} have no common clock", start.device_.index(), device_.index());
  }
  if (context_ != start.context_) refuse("events on streams of two different contexts have no common clock");
  start.synchronize();
  synchronize();
  const ContextGuard guard(device_);
  float milliseconds = 0;
  check(api().elapsed_time(&milliseconds, start.handle_, handle_), "time two events");
  return std::chrono::duration<double, std::milli>(milliseconds);
}

}  // namespace tilemint
