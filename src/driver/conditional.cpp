#include "driver/conditional.hpp"

namespace tilemint::driver {
namespace {

constexpr std::string_view action = "add a conditional node";

/// What the next node of a capture will follow. The lists last until the next call on the stream.
struct CaptureDependencies {
  explicit CaptureDependencies(StreamRef stream) {
    CUstreamCaptureStatus status{};
    check(api().cuStreamGetCaptureInfo_v3(stream.handle(), &status, nullptr, &graph, &nodes, &edges, &count), action);
    if (status != CU_STREAM_CAPTURE_STATUS_ACTIVE) {
      refuse(
          "a conditional needs a stream that is being captured, and {}",
          status == CU_STREAM_CAPTURE_STATUS_NONE ? "this one is not" : "an earlier call has invalidated this capture");
    }
  }

  CUgraph graph = nullptr;
  const CUgraphNode* nodes = nullptr;
  const CUgraphEdgeData* edges = nullptr;
  std::size_t count = 0;
};

}  // namespace

void ConditionalNode::Destroy::operator()(CUstream stream) const noexcept {
  release_quietly(device, [&](const Api& cuda) {
    if (!CaptureState(StreamRef(device, stream)).must_stay_open()) cuda.cuStreamDestroy(stream);
  });
}

ConditionalNode::ConditionalNode(StreamRef outer, bool loops, const SetCondition& set_condition)
    : stream_(nullptr, Destroy{outer.device()}) {
  const ContextGuard guard(outer.device());
  CUgraph graph = CaptureDependencies(outer).graph;

  // The handle, the node and every kernel of the body must be of one context, which on a partition is its own.
  CUcontext context = context_of(outer.handle());
  {
    const ContextGuard its_own(context);
    const RelaxedCapture relaxed;
    CUstream made = nullptr;
    check(api().cuStreamCreate(&made, CU_STREAM_NON_BLOCKING), action);
    stream_.reset(made);
  }
  const StreamRef inner(outer.device(), stream_.get());
  check(api().cuGraphConditionalHandleCreate(&handle_, graph, context, 0, 0), action);
  set_condition(outer, handle_);

  CUgraphNodeParams parameters{};
  parameters.type = CU_GRAPH_NODE_TYPE_CONDITIONAL;
  parameters.conditional.handle = handle_;
  parameters.conditional.type = loops ? CU_GRAPH_COND_TYPE_WHILE : CU_GRAPH_COND_TYPE_IF;
  parameters.conditional.size = 1;
  parameters.conditional.ctx = context;
  const CaptureDependencies last(outer);
  CUgraphNode node = nullptr;
  check(api().cuGraphAddNode_v2(&node, graph, last.nodes, last.edges, last.count, &parameters), action);
  check(
      api().cuStreamUpdateCaptureDependencies_v2(outer.handle(), &node, nullptr, 1, CU_STREAM_SET_CAPTURE_DEPENDENCIES),
      action);
  session_ = std::make_unique<detail::CaptureSession>(inner, parameters.conditional.phGraph_out[0], outer);
}

bool ConditionalNode::is_empty() const {
  const ContextGuard guard(session_->stream().device());
  return CaptureDependencies(session_->stream()).count == 0;
}

}  // namespace tilemint::driver
