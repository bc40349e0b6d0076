#include "driver/recording.hpp"

#include <algorithm>

#include "base/immortal.hpp"
#include "driver/lease.hpp"

namespace tilemint::detail {

using driver::api;
using driver::CaptureState;
using driver::check;
using driver::ContextGuard;
using driver::GraphMemory;

Recording::Recording(StreamRef stream) : stream_(stream), makes_graph_(true) {
  if (driver::is_legacy(stream.handle())) refuse("the legacy default stream cannot be captured; make a stream");
  if (stream.is_capturing()) refuse("the stream is being captured already");
  driver::free_what_graphs_left();
  const ContextGuard guard(stream.device());
  std::vector earlier{driver::EarlierWork::of(stream)};
  check(api().cuStreamBeginCapture(stream.handle(), CU_STREAM_CAPTURE_MODE_RELAXED), "begin a capture");
  auto memory = std::make_shared<GraphMemory>(stream.device());
  memory->held().earlier = std::move(earlier);
  enrol(std::move(memory));
}

Recording::Recording(StreamRef stream, CUgraph body, StreamRef outer) : stream_(stream), makes_graph_(false) {
  const ContextGuard guard(stream.device());
  CaptureState around(outer);
  outer_id_ = around.id_;
  if (!around.is_own()) driver::attach(around.memory_ = std::make_shared<GraphMemory>(stream.device()), around.graph_);
  check(api().cuStreamBeginCaptureToGraph(stream.handle(), body, nullptr, nullptr, 0, CU_STREAM_CAPTURE_MODE_RELAXED),
        "begin to capture a conditional node's body");
  enrol(around.memory_);
}

void Recording::enrol(std::shared_ptr<GraphMemory> memory) {
  memory_ = std::move(memory);
  ++driver::recordings;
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

Recording::~Recording() {
  if (is_open()) abandon();
  driver::free_what_graphs_left();
}

void Recording::condemn() {
  if (is_open()) memory_->is_condemned = true;
}

CUresult Recording::end(CUgraph& graph) {
  const std::shared_ptr<GraphMemory> memory = std::move(memory_);
  --driver::recordings;
  {
    auto& registry = immortal<driver::Registry>();
    const std::lock_guard lock(registry.mutex);
    registry.bodies.erase(this);
    if (memory->is_stranded) return CUDA_ERROR_STREAM_CAPTURE_INVALIDATED;
    registry.by_capture.erase(id_);
  }
  const CUresult result = api().cuStreamEndCapture(stream_.handle(), &graph);
  if (result != CUDA_SUCCESS && !makes_graph_) memory->is_stranded = true;
  return result;
}

bool Recording::cut_open_bodies() const noexcept {
  auto& registry = immortal<driver::Registry>();
  for (bool were_any = false;; were_any = true) {
    std::unique_lock lock(registry.mutex);
    const auto inner = std::ranges::find_if(registry.bodies, [&](const auto& body) { return body.second == id_; });
    if (inner == registry.bodies.end()) return were_any;
    Recording* const body = registry.bodies.extract(inner).key();
    lock.unlock();
    body->cut_short();
  }
}

void Recording::abandon() noexcept {
  cut_open_bodies();
  driver::release_quietly(stream_.device(), [&](const driver::Api& cuda) {
    CUgraph graph = nullptr;
    if (end(graph) == CUDA_SUCCESS && makes_graph_) cuda.cuGraphDestroy(graph);
  });
  driver::free_what_graphs_left();
}

CUgraph Recording::finish() {
  if (!is_open()) refuse("the capture has been finished already");
  if (cut_open_bodies()) {
    abandon();
    refuse("a conditional was still open; finish it before the capture or the conditional that holds it");
  }
  const std::shared_ptr<GraphMemory> memory = memory_;
  if (makes_graph_ && memory->is_condemned && !memory->is_stranded) {
    abandon();
    refuse("a conditional of this capture could not be finished");
  }
  const ContextGuard guard(stream_.device());
  CUgraph graph = nullptr;
  const CUresult result = end(graph);
  if (memory->is_stranded) {
    fail(
        Status::driver_error,
        "the body of a conditional has an unjoined fork, or was spoiled by a call that a graph cannot hold. The driver "
        "would crash at the end of the capture around it, so that must stay open, and its streams are lost");
  }
  if (result == CUDA_ERROR_STREAM_CAPTURE_UNJOINED)
    refuse("a stream was forked from the capture but not joined; make the captured stream wait for it");
  if (result == CUDA_ERROR_STREAM_CAPTURE_INVALIDATED)
    refuse("the capture was spoiled by a call that a graph cannot hold, such as waiting for the stream on the host");
  check(result, "end the capture");
  if (makes_graph_) driver::give_memory(graph, memory);
  return graph;
}

}  // namespace tilemint::detail
