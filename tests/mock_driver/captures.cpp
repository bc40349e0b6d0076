// Captures, and the events that fork and join them.
#include <algorithm>
#include <chrono>
#include <cstdlib>
#include <utility>

#include "work.hpp"

using namespace mock;

struct CUevent_st {
  CUcontext context;
  std::chrono::steady_clock::time_point time{};
  cuuint64_t capture = 0;
  std::vector<CUgraphNode> frontier{};
};

namespace {

thread_local CUstreamCaptureMode thread_mode = CU_STREAM_CAPTURE_MODE_GLOBAL;

std::map<cuuint64_t, Capture>& captures() {
  static auto* const all = new std::map<cuuint64_t, Capture>;
  return *all;
}

CUresult begin(CUstream stream, CUgraph graph, CUstreamCaptureMode mode) {
  if (!is_created(stream)) return CUDA_ERROR_STREAM_CAPTURE_UNSUPPORTED;
  if (stream->capture != 0) return CUDA_ERROR_ILLEGAL_STATE;
  static cuuint64_t last_id = 0;
  stream->capture = ++last_id;
  captures()[last_id] = {last_id, graph != nullptr ? graph : new CUgraph_st, graph == nullptr, mode, {stream}};
  return CUDA_SUCCESS;
}

bool leads_to(CUgraphNode node, const std::vector<CUgraphNode>& later) {
  return std::ranges::any_of(later, [&](CUgraphNode one) { return one == node || leads_to(node, one->after); });
}

}  // namespace

Capture* mock::capture_of(CUstream stream) {
  return is_created(stream) && stream->capture != 0 ? &captures().at(stream->capture) : nullptr;
}

CUresult mock::submit(CUstream stream, CUgraphNode_st node) {
  const Capture* const capture = capture_of(stream);
  if (capture == nullptr) return node.run();
  if (capture->is_spoiled) return CUDA_ERROR_STREAM_CAPTURE_INVALIDATED;
  node.after = stream->frontier;
  stream->frontier = {
      capture->graph->graph->nodes.emplace_back(std::make_unique<CUgraphNode_st>(std::move(node))).get()};
  return CUDA_SUCCESS;
}

CUresult mock::refuse_capture(CUstream stream) {
  Capture* const capture = capture_of(stream);
  if (capture == nullptr) return CUDA_SUCCESS;
  capture->is_spoiled = true;
  return CUDA_ERROR_STREAM_CAPTURE_UNSUPPORTED;
}

CUresult mock::check_unsafe_call() {
  CUresult result = CUDA_SUCCESS;
  for (auto& [id, capture] : captures()) {
    if (capture.mode == CU_STREAM_CAPTURE_MODE_GLOBAL && thread_mode == CU_STREAM_CAPTURE_MODE_GLOBAL)
      result = refuse_capture(capture.streams[0]);
  }
  return result;
}

CUresult cuThreadExchangeStreamCaptureMode(CUstreamCaptureMode* mode) {
  ENTER(nothing);
  std::swap(thread_mode, *mode);
  return CUDA_SUCCESS;
}

CUresult cuStreamBeginCapture(CUstream stream, CUstreamCaptureMode mode) {
  ENTER(context, stream);
  return begin(stream, nullptr, mode);
}

CUresult cuStreamBeginCaptureToGraph(CUstream stream, CUgraph graph, const CUgraphNode*, const CUgraphEdgeData*,
                                     std::size_t, CUstreamCaptureMode mode) {
  ENTER(context, stream);
  return begin(stream, graph, mode);
}

CUresult cuStreamEndCapture(CUstream stream, CUgraph* graph) {
  ENTER(context, stream);
  if (capture_of(stream) == nullptr) return CUDA_ERROR_ILLEGAL_STATE;
  if (capture_of(stream)->streams[0] != stream) return CUDA_ERROR_STREAM_CAPTURE_UNMATCHED;
  const Capture capture = captures().extract(stream->capture).mapped();
  for (const auto& node : capture.graph->graph->nodes) {
    if (node->body && node->body->graph->is_freed) std::abort();
  }
  CUresult result = capture.is_spoiled ? CUDA_ERROR_STREAM_CAPTURE_INVALIDATED : CUDA_SUCCESS;
  for (CUstream one : capture.streams) {
    const auto is_joined = [&](CUgraphNode node) { return leads_to(node, stream->frontier); };
    if (result == CUDA_SUCCESS && !std::ranges::all_of(one->frontier, is_joined))
      result = CUDA_ERROR_STREAM_CAPTURE_UNJOINED;
  }
  for (CUstream one : capture.streams) *one = {one->context};
  capture.graph->graph->is_freed = result != CUDA_SUCCESS;
  *graph = result == CUDA_SUCCESS ? capture.graph : nullptr;
  if (capture.makes_graph && result == CUDA_SUCCESS) ++state().counts.graphs;
  if (capture.makes_graph && result != CUDA_SUCCESS) delete capture.graph;
  return result;
}

CUresult cuStreamGetCaptureInfo_v3(CUstream stream, CUstreamCaptureStatus* status, cuuint64_t* id, CUgraph* graph,
                                   const CUgraphNode** nodes, const CUgraphEdgeData** edges, std::size_t* count) {
  ENTER(context, stream);
  const Capture* const capture = capture_of(stream);
  *status = capture == nullptr    ? CU_STREAM_CAPTURE_STATUS_NONE
            : capture->is_spoiled ? CU_STREAM_CAPTURE_STATUS_INVALIDATED
                                  : CU_STREAM_CAPTURE_STATUS_ACTIVE;
  if (*status != CU_STREAM_CAPTURE_STATUS_ACTIVE) return CUDA_SUCCESS;
  if (id != nullptr) *id = capture->id;
  if (graph != nullptr) *graph = capture->graph;
  if (nodes != nullptr) *nodes = stream->frontier.data();
  if (edges != nullptr) *edges = nullptr;
  if (count != nullptr) *count = stream->frontier.size();
  return CUDA_SUCCESS;
}

CUresult cuStreamIsCapturing(CUstream stream, CUstreamCaptureStatus* status) {
  return cuStreamGetCaptureInfo_v3(stream, status, nullptr, nullptr, nullptr, nullptr, nullptr);
}

CUresult cuStreamUpdateCaptureDependencies_v2(CUstream stream, CUgraphNode* nodes, const CUgraphEdgeData*,
                                              std::size_t count, unsigned flags) {
  ENTER(context, stream);
  if (capture_of(stream) == nullptr || flags != CU_STREAM_SET_CAPTURE_DEPENDENCIES) return CUDA_ERROR_ILLEGAL_STATE;
  stream->frontier.assign(nodes, nodes + count);
  return CUDA_SUCCESS;
}

CUresult cuStreamSynchronize(CUstream stream) {
  ENTER(context, stream);
  return capture_of(stream) != nullptr ? refuse_capture(stream) : check_unsafe_call();
}

CUresult cuStreamWaitEvent(CUstream stream, CUevent event, unsigned) {
  ENTER(context, stream);
  if (event->capture == 0)
    return refuse_capture(stream) == CUDA_SUCCESS ? CUDA_SUCCESS : CUDA_ERROR_STREAM_CAPTURE_ISOLATION;
  if (!captures().contains(event->capture) || !is_created(stream)) return CUDA_ERROR_INVALID_VALUE;
  if (stream->capture == 0) captures().at(stream->capture = event->capture).streams.push_back(stream);
  if (stream->capture != event->capture) return CUDA_ERROR_STREAM_CAPTURE_MERGE;
  for (CUgraphNode node : event->frontier) {
    if (std::ranges::count(stream->frontier, node) == 0) stream->frontier.push_back(node);
  }
  return CUDA_SUCCESS;
}

CUresult cuEventCreate(CUevent* event, unsigned) {
  ENTER(context);
  *event = new CUevent_st{context_stack().back()->owner_of_events()};
  ++state().counts.events;
  return CUDA_SUCCESS;
}

CUresult cuEventDestroy(CUevent event) {
  ENTER(context);
  delete event;
  --state().counts.events;
  return CUDA_SUCCESS;
}

CUresult cuEventRecord(CUevent event, CUstream stream) {
  ENTER(context, stream);
  if (event->context != context_of(stream)->owner_of_events()) return CUDA_ERROR_INVALID_HANDLE;
  event->time = std::chrono::steady_clock::now();
  event->capture = is_created(stream) ? stream->capture : 0;
  if (event->capture != 0) event->frontier = stream->frontier;
  return CUDA_SUCCESS;
}

CUresult cuEventQuery(CUevent) { return Call(__func__, Call::context).result; }

CUresult cuEventSynchronize(CUevent) {
  ENTER(context);
  return check_unsafe_call();
}

// The library asks for the first version, which newer headers hide behind a macro.
#undef cuEventElapsedTime
extern "C" CUresult cuEventElapsedTime(float* milliseconds, CUevent start, CUevent end) {
  ENTER(context);
  *milliseconds = std::chrono::duration<float, std::milli>(end->time - start->time).count();
  return CUDA_SUCCESS;
}
