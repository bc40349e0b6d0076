#include "tilemint/graph.hpp"

#include "driver/capture_session.hpp"
#include "driver/device_fault.hpp"
#include "driver/lease.hpp"

namespace tilemint {
namespace {

using driver::api;
using driver::check;
using driver::ContextGuard;

std::string_view explain(CUgraphExecUpdateResult result) {
  switch (result) {
    case CU_GRAPH_EXEC_UPDATE_ERROR_TOPOLOGY_CHANGED: return "it has other nodes or edges";
    case CU_GRAPH_EXEC_UPDATE_ERROR_NODE_TYPE_CHANGED: return "a node is of another kind";
    case CU_GRAPH_EXEC_UPDATE_ERROR_FUNCTION_CHANGED:
    case CU_GRAPH_EXEC_UPDATE_ERROR_UNSUPPORTED_FUNCTION_CHANGE: return "a kernel cannot replace the one before";
    case CU_GRAPH_EXEC_UPDATE_ERROR_ATTRIBUTES_CHANGED: return "a kernel is launched with other attributes";
    default: return "a node changes in a way that the driver cannot apply";
  }
}

}  // namespace

GraphRef::GraphRef(Device device, CUgraph_st* handle) : device_(device), handle_(handle) {
  if (handle == nullptr) refuse("the graph is null");
}

Graph::Graph(Graph&& other) noexcept : GraphRef(other) { other.handle_ = nullptr; }

Graph& Graph::operator=(Graph&& other) noexcept {
  std::swap<GraphRef>(*this, other);
  return *this;
}

Graph::~Graph() {
  if (handle_ != nullptr) driver::destroy_graph(device_, handle_);
}

Executable::Executable(GraphRef graph) : device_(graph.device()) {
  const ContextGuard guard(driver::primary_context(device_));
  const driver::RelaxedCapture relaxed;
  lease_ = detail::Lease::take(graph.handle(), [&] {
    check(api().cuGraphInstantiateWithFlags(&handle_, graph.handle(), 0), "instantiate the graph");
  });
}

Executable::Executable(Executable&& other) noexcept
    : device_(other.device_), handle_(std::exchange(other.handle_, nullptr)), lease_(std::move(other.lease_)) {}

Executable& Executable::operator=(Executable&& other) noexcept {
  std::swap(device_, other.device_);
  std::swap(handle_, other.handle_);
  std::swap(lease_, other.lease_);
  return *this;
}

Executable::~Executable() {
  if (handle_ == nullptr) return;
  driver::release_quietly(device_, [&](const auto& cuda) {
    const driver::RelaxedCapture relaxed;
    cuda.cuGraphExecDestroy(handle_);
    lease_.reset();
    driver::run_deferred_frees();
  });
}

void Executable::launch(StreamRef stream) const {
  if (stream.device() != device_) {
    refuse("a graph of device {} cannot be launched on a stream of device {}", device_.index(),
           stream.device().index());
  }
  const driver::CallScope call(device_);
  if (driver::has_capture_session() && stream.is_capturing())
    refuse("a graph cannot be launched on a stream that is being captured; capture its work instead");
  const auto launch = [&] { check(api().cuGraphLaunch(handle_, stream.handle()), "launch the graph"); };
  if (lease_ == nullptr) return launch();
  lease_->launch_serialized(stream, launch);
}

void Executable::update(GraphRef graph) {
  if (graph.device() != device_)
    refuse("a graph of device {} cannot update one of device {}", graph.device().index(), device_.index());
  const ContextGuard guard(driver::primary_context(device_));
  const driver::RelaxedCapture relaxed;
  lease_ = detail::Lease::take(graph.handle(), [&] {
    CUgraphExecUpdateResultInfo outcome{};
    const CUresult result = api().cuGraphExecUpdate(handle_, graph.handle(), &outcome);
    if (result == CUDA_ERROR_GRAPH_EXEC_UPDATE_FAILURE)
      refuse("this graph cannot update the executable, since {}; make a new one from it", explain(outcome.result));
    check(result, "update the executable");
  });
  driver::run_deferred_frees();
}

Capture::Capture(StreamRef stream) : session_(std::make_unique<detail::CaptureSession>(stream)) {}
Capture::~Capture() = default;

Graph Capture::finish() { return Graph(GraphRef(session_->stream().device(), session_->finish())); }

}  // namespace tilemint
