// Reads the nodes of a graph.
#include <algorithm>
#include <unordered_map>

#include "driver/context.hpp"
#include "tilemint/graph.hpp"

namespace tilemint {
namespace {

using driver::api;
using driver::check;
using driver::pointer_to;

constexpr std::string_view action = "read the graph's nodes";

/// A node names its kernel in one of two forms, which the driver describes by twin functions.
template <class Handle, class GetName, class GetParameter>
void read_signature(Node& node, Handle kernel, void** values, GetName get_name, GetParameter get_parameter) {
  const char* name = nullptr;
  check(get_name(&name, kernel), action);
  node.name = name;
  std::size_t offset = 0;
  std::size_t size = 0;
  for (std::size_t i = 0; values != nullptr && get_parameter(kernel, i, &offset, &size) == CUDA_SUCCESS; ++i)
    node.parameters.emplace_back(static_cast<const char*>(values[i]), size);
}

void read_kernel(Node& node, CUgraphNode handle) {
  CUDA_KERNEL_NODE_PARAMS given{};
  check(api().cuGraphKernelNodeGetParams(handle, &given), action);
  node.grid = {given.gridDimX, given.gridDimY, given.gridDimZ};
  node.block = {given.blockDimX, given.blockDimY, given.blockDimZ};
  node.shared_bytes = given.sharedMemBytes;
  CUkernelNodeAttrValue attribute{};
  api().cuGraphKernelNodeGetAttribute(handle, CU_LAUNCH_ATTRIBUTE_CLUSTER_DIMENSION, &attribute);
  node.cluster = std::max(attribute.clusterDim.x * attribute.clusterDim.y * attribute.clusterDim.z, 1U);
  if (given.func != nullptr) {
    read_signature(node, given.func, given.kernelParams, api().cuFuncGetName, api().cuFuncGetParamInfo);
  } else {
    read_signature(node, given.kern, given.kernelParams, api().cuKernelGetName, api().cuKernelGetParamInfo);
  }
}

void read_copy(Node& node, CUgraphNode handle) {
  CUDA_MEMCPY3D given{};
  check(api().cuGraphMemcpyNodeGetParams(handle, &given), action);
  node.to = given.dstMemoryType == CU_MEMORYTYPE_HOST ? given.dstHost : pointer_to(given.dstDevice);
  node.from = given.srcMemoryType == CU_MEMORYTYPE_HOST ? given.srcHost : pointer_to(given.srcDevice);
  node.bytes = given.WidthInBytes * given.Height * given.Depth;
}

void read_fill(Node& node, CUgraphNode handle) {
  CUDA_MEMSET_NODE_PARAMS given{};
  check(api().cuGraphMemsetNodeGetParams(handle, &given), action);
  node.to = pointer_to(given.dst);
  node.bytes = given.elementSize * given.width * given.height;
  node.value = given.value;
}

void read_allocate(Node& node, CUgraphNode handle) {
  CUDA_MEM_ALLOC_NODE_PARAMS given{};
  check(api().cuGraphMemAllocNodeGetParams(handle, &given), action);
  node.to = pointer_to(given.dptr);
  node.bytes = given.bytesize;
}

void read_free(Node& node, CUgraphNode handle) {
  CUdeviceptr address = 0;
  check(api().cuGraphMemFreeNodeGetParams(handle, &address), action);
  node.to = pointer_to(address);
}

Node read_node(CUgraphNode handle) {
  const auto as = [&](Node::Kind kind, void (*read)(Node&, CUgraphNode)) {
    Node node;
    node.kind = kind;
    if (read != nullptr) read(node, handle);
    return node;
  };
  CUgraphNodeType type{};
  check(api().cuGraphNodeGetType(handle, &type), action);
  switch (type) {
    case CU_GRAPH_NODE_TYPE_KERNEL: return as(Node::Kind::kernel, read_kernel);
    case CU_GRAPH_NODE_TYPE_MEMCPY: return as(Node::Kind::copy, read_copy);
    case CU_GRAPH_NODE_TYPE_MEMSET: return as(Node::Kind::fill, read_fill);
    case CU_GRAPH_NODE_TYPE_MEM_ALLOC: return as(Node::Kind::allocate, read_allocate);
    case CU_GRAPH_NODE_TYPE_MEM_FREE: return as(Node::Kind::free, read_free);
    case CU_GRAPH_NODE_TYPE_CONDITIONAL: return as(Node::Kind::conditional, nullptr);
    default: return {};
  }
}

}  // namespace

std::vector<Node> GraphRef::nodes() const {
  const driver::ContextGuard guard(device_);
  std::size_t count = 0;
  check(api().cuGraphGetNodes(handle_, nullptr, &count), action);
  std::vector<CUgraphNode> handles(count);
  if (count > 0) check(api().cuGraphGetNodes(handle_, handles.data(), &count), action);
  std::vector<Node> nodes;
  std::unordered_map<CUgraphNode, std::size_t> positions;
  for (CUgraphNode handle : handles) {
    positions[handle] = nodes.size();
    nodes.push_back(read_node(handle));
  }

  // The edges of programmatic dependent launches carry data, and the driver refuses a query that would lose it.
  check(api().cuGraphGetEdges_v2(handle_, nullptr, nullptr, nullptr, &count), action);
  std::vector<CUgraphNode> from(count);
  std::vector<CUgraphNode> to(count);
  std::vector<CUgraphEdgeData> data(count);
  if (count > 0) check(api().cuGraphGetEdges_v2(handle_, from.data(), to.data(), data.data(), &count), action);
  for (std::size_t i = 0; i < count; ++i) nodes[positions.at(to[i])].after.push_back(positions.at(from[i]));
  for (Node& node : nodes) std::ranges::sort(node.after);
  return nodes;
}

}  // namespace tilemint
