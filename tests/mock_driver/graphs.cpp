// Graphs, their conditional nodes and their executables.
#include <algorithm>

#include "work.hpp"

using namespace mock;

struct CUgraphExec_st {
  std::shared_ptr<Graph> graph;
  std::vector<std::shared_ptr<CUuserObject_st>> user_objects;
};

struct CUuserObject_st {
  std::shared_ptr<void> contents;
  std::shared_ptr<CUuserObject_st> reference{};  ///< The caller's.
};

namespace {

CUresult run(const Graph& graph) {
  for (const auto& node : graph.nodes) {
    if (const CUresult result = node->run(); result != CUDA_SUCCESS) return result;
  }
  return CUDA_SUCCESS;
}

/// `context` is that of the conditional node whose body this is, if any.
bool can_instantiate(const Graph& graph, CUcontext context = nullptr) {
  const auto is_allowed = [&](const auto& node) {
    const bool is_of_memory = node->type == CU_GRAPH_NODE_TYPE_MEM_ALLOC || node->type == CU_GRAPH_NODE_TYPE_MEM_FREE;
    const bool is_elsewhere = node->kernel.ctx != nullptr && node->kernel.ctx != context;
    if (context != nullptr && (is_of_memory || is_elsewhere)) return false;
    if (node->body && node->body->graph->nodes.empty()) return false;  // older drivers hang on it
    return !node->body || can_instantiate(*node->body->graph, node->kernel.ctx);
  };
  return std::ranges::all_of(graph.nodes, is_allowed) && std::ranges::all_of(graph.conditions, &Condition::has_node);
}

}  // namespace

CUresult cuGraphDestroy(CUgraph graph) {
  ENTER(nothing);
  delete graph;
  --state().counts.graphs;
  return CUDA_SUCCESS;
}

CUresult cuGraphInstantiateWithFlags(CUgraphExec* executable, CUgraph graph, unsigned long long) {
  ENTER(context);
  if (!can_instantiate(*graph->graph)) return CUDA_ERROR_INVALID_VALUE;
  *executable = new CUgraphExec_st{graph->graph, graph->user_objects};
  ++state().counts.graphs;
  return CUDA_SUCCESS;
}

CUresult cuGraphExecDestroy(CUgraphExec executable) {
  ENTER(nothing);
  delete executable;
  --state().counts.graphs;
  return CUDA_SUCCESS;
}

CUresult cuGraphLaunch(CUgraphExec executable, CUstream stream) {
  ENTER(context, stream);
  if (!executable->user_objects.empty()) state().leaked.append(200, ' ');
  return capture_of(stream) != nullptr ? refuse_capture(stream) : run(*executable->graph);
}

CUresult cuGraphExecUpdate(CUgraphExec executable, CUgraph graph, CUgraphExecUpdateResultInfo* outcome) {
  ENTER(context);
  const auto& before = executable->graph->nodes;
  const auto& after = graph->graph->nodes;
  *outcome = {};
  if (!std::ranges::equal(before, after, [](auto& a, auto& b) { return a->after.size() == b->after.size(); })) {
    outcome->result = CU_GRAPH_EXEC_UPDATE_ERROR_TOPOLOGY_CHANGED;
  } else if (!std::ranges::equal(before, after, [](auto& a, auto& b) { return a->type == b->type; })) {
    outcome->result = CU_GRAPH_EXEC_UPDATE_ERROR_NODE_TYPE_CHANGED;
  }
  if (outcome->result != CU_GRAPH_EXEC_UPDATE_SUCCESS) return CUDA_ERROR_GRAPH_EXEC_UPDATE_FAILURE;
  *executable = {graph->graph, graph->user_objects};
  return CUDA_SUCCESS;
}

CUresult cuGraphConditionalHandleCreate(CUgraphConditionalHandle* handle, CUgraph graph, CUcontext context, unsigned,
                                        unsigned) {
  ENTER(nothing);
  auto& condition = graph->graph->conditions.emplace_back(std::make_unique<Condition>(Condition{context}));
  *handle = reinterpret_cast<CUgraphConditionalHandle>(condition.get());
  return CUDA_SUCCESS;
}

CUresult cuGraphAddNode_v2(CUgraphNode* made, CUgraph graph, const CUgraphNode* after, const CUgraphEdgeData*,
                           std::size_t count, CUgraphNodeParams* parameters) {
  ENTER(nothing);
  CUDA_CONDITIONAL_NODE_PARAMS& given = parameters->conditional;
  auto* const condition = reinterpret_cast<Condition*>(given.handle);
  if (parameters->type != CU_GRAPH_NODE_TYPE_CONDITIONAL || given.size != 1 || given.ctx != condition->context)
    return CUDA_ERROR_INVALID_VALUE;
  condition->has_node = true;
  CUgraphNode_st& node = *graph->graph->nodes.emplace_back(std::make_unique<CUgraphNode_st>());
  node.type = parameters->type;
  node.after.assign(after, after + count);
  node.kernel.ctx = given.ctx;
  node.body = std::make_unique<CUgraph_st>();
  node.body_handle = node.body.get();
  node.run = [&node, condition, loops = given.type == CU_GRAPH_COND_TYPE_WHILE] {
    CUresult result = CUDA_SUCCESS;
    for (int round = 0; condition->value && result == CUDA_SUCCESS && (loops || round == 0); ++round)
      result = round < 10000 ? run(*node.body->graph) : CUDA_ERROR_LAUNCH_FAILED;
    return result;
  };
  given.phGraph_out = &node.body_handle;
  *made = &node;
  return CUDA_SUCCESS;
}

CUresult cuUserObjectCreate(CUuserObject* object, void* pointer, CUhostFn destroy, unsigned count, unsigned flags) {
  ENTER(nothing);
  if (count != 1 || flags != CU_USER_OBJECT_NO_DESTRUCTOR_SYNC) return CUDA_ERROR_INVALID_VALUE;
  const auto made = std::make_shared<CUuserObject_st>(CUuserObject_st{{pointer, destroy}});
  made->reference = made;
  *object = made.get();
  return CUDA_SUCCESS;
}

CUresult cuUserObjectRelease(CUuserObject object, unsigned) {
  ENTER(nothing);
  const auto last = std::move(object->reference);
  return CUDA_SUCCESS;
}

CUresult cuGraphRetainUserObject(CUgraph graph, CUuserObject object, unsigned, unsigned flags) {
  ENTER(nothing);
  if (flags != CU_GRAPH_USER_OBJECT_MOVE) return CUDA_ERROR_INVALID_VALUE;
  graph->user_objects.push_back(std::move(object->reference));
  return CUDA_SUCCESS;
}

CUresult cuGraphReleaseUserObject(CUgraph graph, CUuserObject object, unsigned) {
  ENTER(nothing);
  const auto removed = std::erase_if(graph->user_objects, [&](const auto& held) { return held.get() == object; });
  return removed == 1 ? CUDA_SUCCESS : CUDA_ERROR_INVALID_VALUE;
}

CUresult cuGraphGetNodes(CUgraph graph, CUgraphNode* nodes, std::size_t* count) {
  ENTER(nothing);
  const auto& all = graph->graph->nodes;
  if (nodes != nullptr) std::ranges::transform(all, nodes, [](const auto& node) { return node.get(); });
  *count = all.size();
  return CUDA_SUCCESS;
}

CUresult cuGraphGetEdges_v2(CUgraph graph, CUgraphNode* from, CUgraphNode* to, CUgraphEdgeData*, std::size_t* count) {
  ENTER(nothing);
  *count = 0;
  for (const auto& node : graph->graph->nodes) {
    if (from != nullptr) from = std::ranges::copy(node->after, from).out;
    if (to != nullptr) to = std::fill_n(to, node->after.size(), node.get());
    *count += node->after.size();
  }
  return CUDA_SUCCESS;
}

// A node does not change once it is captured, so these need no lock.

CUresult cuGraphNodeGetType(CUgraphNode node, CUgraphNodeType* type) {
  *type = node->type;
  return CUDA_SUCCESS;
}

CUresult cuGraphKernelNodeGetParams(CUgraphNode node, CUDA_KERNEL_NODE_PARAMS* parameters) {
  *parameters = node->kernel;
  parameters->kernelParams = node->parameter_list.data();
  return CUDA_SUCCESS;
}

CUresult cuGraphKernelNodeGetAttribute(CUgraphNode node, CUkernelNodeAttrID, CUkernelNodeAttrValue* value) {
  value->clusterDim = {node->cluster, 1, 1};
  return CUDA_SUCCESS;
}

CUresult cuGraphMemcpyNodeGetParams(CUgraphNode node, CUDA_MEMCPY3D* parameters) {
  *parameters = {};
  parameters->srcMemoryType = parameters->dstMemoryType = CU_MEMORYTYPE_UNIFIED;
  parameters->srcDevice = node->from;
  parameters->dstDevice = node->to;
  parameters->WidthInBytes = node->bytes;
  parameters->Height = parameters->Depth = 1;
  return CUDA_SUCCESS;
}

CUresult cuGraphMemsetNodeGetParams(CUgraphNode node, CUDA_MEMSET_NODE_PARAMS* parameters) {
  *parameters = {node->to, 0, node->value, 1, node->bytes, 1};
  return CUDA_SUCCESS;
}

CUresult cuGraphMemAllocNodeGetParams(CUgraphNode node, CUDA_MEM_ALLOC_NODE_PARAMS* parameters) {
  parameters->dptr = node->to;
  parameters->bytesize = node->bytes;
  return CUDA_SUCCESS;
}

CUresult cuGraphMemFreeNodeGetParams(CUgraphNode node, CUdeviceptr* address) {
  *address = node->to;
  return CUDA_SUCCESS;
}
