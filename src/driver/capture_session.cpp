#include "driver/capture_session.hpp"

#include <algorithm>

#include "base/immortal.hpp"
#include "driver/lease.hpp"

namespace tilemint::detail {

using driver::api;
using driver::CaptureState;
using driver::check;
using driver::ContextGuard;
using driver::GraphMemory;

CaptureSession::CaptureSession(StreamRef stream) : stream_(stream), makes_graph_(true) {
  if (driver::is_legacy(stream.handle())) refuse("the legacy default stream cannot be captured; make a stream");
  if (stream.is_capturing()) refuse("the stream is being captured already");
  driver::run_deferred_frees();
  const ContextGuard guard(stream.device());
  std::vector earlier{driver::PreCaptureWork::of(stream)};
  check(api().cuStreamBeginCapture(stream.handle(), CU_STREAM_CAPTURE_MODE_RELAXED), "begin a capture");
  auto memory = std::make_shared<GraphMemory>(stream.device());
  memory->held().earlier = std::move(earlier);
  register_capture(std::move(memory));
}

CaptureSession::CaptureSession(StreamRef stream, CUgraph body, StreamRef outer) : stream_(stream), makes_graph_(false) {
  const ContextGuard guard(stream.device());
  CaptureState around(outer);
  outer_id_ = around.id_;
  if (!around.is_own()) driver::attach(around.memory_ = std::make_shared<GraphMemory>(stream.device()), around.graph_);
  check(api().cuStreamBeginCaptureToGraph(stream.handle(), body, nullptr, nullptr, 0, CU_STREAM_CAPTURE_MODE_RELAXED),
        "begin to capture a conditional node's body");
  register_capture(around.memory_);
}

void CaptureSession::register_capture(std::shared_ptr<GraphMemory> memory) {
  memory_ = std::move(memory);
  ++driver::capture_sessions;
  try {
    const CaptureState state(stream_);
    auto& registry = immortal<driver::Registry>();
    const std::lock_guard lock(registry.mutex);
    registry.by_capture[id_ = state.id_] = {memory_, stream_.handle()};
    if (!makes_graph_) registry.bodies[this] = outer_id_;
  } catch (...) {
    abandon();
    throw;
  }
}

CaptureSession::~CaptureSession() {
  if (is_open()) abandon();
  driver::run_deferred_frees();
}

void CaptureSession::mark_failed() {
  if (is_open()) memory_->has_failed_body = true;
}

CUresult CaptureSession::end(CUgraph& graph) {
  const std::shared_ptr<GraphMemory> memory = std::move(memory_);
  --driver::capture_sessions;
  {
    auto& registry = immortal<driver::Registry>();
    const std::lock_guard lock(registry.mutex);
    registry.bodies.erase(this);
    if (memory->must_stay_open) return CUDA_ERROR_STREAM_CAPTURE_INVALIDATED;
    registry.by_capture.erase(id_);
  }
  const CUresult result = api().cuStreamEndCapture(stream_.handle(), &graph);
  if (result != CUDA_SUCCESS && !makes_graph_) memory->must_stay_open = true;
  return result;
}

bool CaptureSession::end_open_bodies() const noexcept {
  auto& registry = immortal<driver::Registry>();
  for (bool were_any = false;; were_any = true) {
    std::unique_lock lock(registry.mutex);
    const auto inner = std::ranges::find_if(registry.bodies, [&](const auto& body) { return body.second == id_; });
    if (inner == registry.bodies.end()) return were_any;
    CaptureSession* const body = registry.bodies.extract(inner).key();
    lock.unlock();
    body->end_early();
  }
}

void CaptureSession::abandon() noexcept {
  end_open_bodies();
  driver::release_quietly(stream_.device(), [&](const driver::Api& cuda) {
    CUgraph graph = nullptr;
    if (end(graph) == CUDA_SUCCESS && makes_graph_) cuda.cuGraphDestroy(graph);
  });
  driver::run_deferred_frees();
}

CUgraph CaptureSession::finish() {
  if (!is_open()) refuse("the capture has been finished already");
  if (end_open_bodies()) {
    abandon();
    refuse("a conditional was still open; finish it before the capture or the conditional that holds it");
  }
  const std::shared_ptr<GraphMemory> memory = memory_;
  if (makes_graph_ && memory->has_failed_body && !memory->must_stay_open) {
    abandon();
    refuse("a conditional of this capture could not be finished");
  }
  const ContextGuard guard(stream_.device());
  CUgraph graph = nullptr;
  const CUresult result = end(graph);
  if (memory->must_stay_open) {
    fail(Status::driver_error,
         "the body of a conditional has an unjoined fork, or was invalidated by a call that a graph cannot hold. The "
         "driver "
         "would crash at the end of the capture around it, so that must stay open, and its streams are lost");
  }
  if (result == CUDA_ERROR_STREAM_CAPTURE_UNJOINED)
    refuse("a stream was forked from the capture but not joined; make the captured stream wait for it");
  if (result == CUDA_ERROR_STREAM_CAPTURE_INVALIDATED)
    refuse(
        "the capture was invalidated by a call that a graph cannot hold, such as waiting for the stream on the host");
  check(result, "end the capture");
  if (makes_graph_) driver::attach_to_new_graph(graph, memory);
  return graph;
}

}  // namespace tilemint::detail
