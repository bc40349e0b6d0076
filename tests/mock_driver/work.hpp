// What a stream runs at once or captures: nodes, and the graphs that hold them.
#pragma once

#include <memory>

#include "state.hpp"

namespace mock {

struct Graph;

}  // namespace mock

struct CUgraphNode_st {
  CUgraphNodeType type{};
  std::function<CUresult()> run{};
  std::vector<CUgraphNode> after{};

  CUDA_KERNEL_NODE_PARAMS kernel{};  ///< Its context is that of the stream.
  unsigned cluster = 0;
  std::vector<std::string> parameters{};
  std::vector<void*> parameter_list{};

  CUdeviceptr to = 0;
  CUdeviceptr from = 0;
  std::size_t bytes = 0;
  unsigned value = 0;

  std::unique_ptr<CUgraph_st> body{};
  CUgraph body_handle = nullptr;
};

struct CUgraph_st {
  std::shared_ptr<mock::Graph> graph = std::make_shared<mock::Graph>();
  std::vector<std::shared_ptr<CUuserObject_st>> user_objects{};
};

namespace mock {

/// A condition's handle is its address.
struct Condition {
  CUcontext context;
  bool value = false;
  bool has_node = false;
};

struct Graph {
  std::vector<std::unique_ptr<CUgraphNode_st>> nodes;  ///< In an order that they can run in.
  std::vector<std::unique_ptr<Condition>> conditions;
  bool is_freed = false;  ///< The driver frees a body whose capture fails, and crashes at the end of the one around it.
};

struct Capture {
  cuuint64_t id;
  CUgraph graph;
  bool makes_graph;
  CUstreamCaptureMode mode;
  std::vector<CUstream> streams;  ///< The one that began it is the first.
  bool is_spoiled = false;
};

/// Null unless the stream is being captured.
Capture* capture_of(CUstream stream);

/// Runs the node, or adds it to the stream's capture.
CUresult submit(CUstream stream, CUgraphNode_st node);

/// Spoils the stream's capture, for a call that a graph cannot hold.
CUresult refuse_capture(CUstream stream);

/// For a call that this thread may not make during a global capture, unless it has relaxed that. It spoils them all.
CUresult check_unsafe_call();

}  // namespace mock
