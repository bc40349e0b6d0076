// Captures, graphs and conditional nodes.
#include "capi/boundary.hpp"

using namespace tilemint;
using namespace tilemint::capi;

struct tilemint_capture_s {
  Keeper stream;
  Capture capture;
};

struct tilemint_graph_s {
  std::optional<Graph> owned;
  GraphRef graph;
};

struct tilemint_executable_s {
  Executable executable;
};

struct tilemint_conditional_s {
  struct Nested {
    Nested(const tilemint_stream_s& outer, Conditional::Kind kind, const Tensor& flag)
        : stream(outer.keeper), conditional(outer.stream, kind, flag) {}

    Keeper stream;
    Conditional conditional;
  };

  std::shared_ptr<Nested> nested;
};

tilemint_status tilemint_capture_begin(tilemint_stream stream, tilemint_capture* capture) {
  return make_handle(capture, "capture", [&] {
    return tilemint_capture_s{required(stream, "stream").keeper, Capture(stream->stream)};
  });
}

tilemint_status tilemint_capture_finish(tilemint_capture capture, tilemint_graph* graph) {
  return make_handle(graph, "graph", [&] {
    Graph owned = required(capture, "capture").capture.finish();
    const GraphRef borrowed = owned;  // NOLINT(cppcoreguidelines-slicing)
    return tilemint_graph_s{std::move(owned), borrowed};
  });
}

void tilemint_capture_destroy(tilemint_capture capture) { delete capture; }

tilemint_status tilemint_graph_borrow(int32_t device, void* cuda_graph, tilemint_graph* graph) {
  return make_handle(graph, "graph", [&] {
    return tilemint_graph_s{std::nullopt, GraphRef(Device(device), static_cast<CUgraph_st*>(cuda_graph))};
  });
}

void tilemint_graph_destroy(tilemint_graph graph) { delete graph; }

tilemint_status tilemint_graph_get_cuda(tilemint_graph graph, void** cuda_graph) {
  return guarded([&] { required(cuda_graph, "cuda_graph") = required(graph, "graph").graph.handle(); });
}

tilemint_status tilemint_graph_each_node(tilemint_graph graph, tilemint_node_callback each, void* user) {
  return guarded([&] {
    required(each, "each");
    for (const Node& node : required(graph, "graph").graph.nodes()) {
      std::vector<const void*> values;
      std::vector<std::size_t> sizes;
      for (const std::string& parameter : node.parameters) {
        values.push_back(parameter.data());
        sizes.push_back(parameter.size());
      }
      const tilemint_node view{.struct_size = sizeof view,
                               .after = node.after.data(),
                               .after_count = node.after.size(),
                               .name = node.name.c_str(),
                               .parameters = values.data(),
                               .parameter_bytes = sizes.data(),
                               .parameter_count = values.size(),
                               .to = node.to,
                               .from = node.from,
                               .bytes = node.bytes,
                               .kind = static_cast<int32_t>(node.kind),
                               .value = node.value,
                               .grid = {node.grid.x, node.grid.y, node.grid.z},
                               .block = {node.block.x, node.block.y, node.block.z},
                               .cluster = node.cluster,
                               .shared_bytes = node.shared_bytes};
      each(&view, user);
    }
  });
}

tilemint_status tilemint_graph_instantiate(tilemint_graph graph, tilemint_executable* executable) {
  return make_handle(executable, "executable",
                     [&] { return tilemint_executable_s{Executable(required(graph, "graph").graph)}; });
}

void tilemint_executable_destroy(tilemint_executable executable) { delete executable; }

tilemint_status tilemint_executable_launch(tilemint_executable executable, tilemint_stream stream) {
  return guarded([&] { required(executable, "executable").executable.launch(required(stream, "stream").stream); });
}

tilemint_status tilemint_executable_update(tilemint_executable executable, tilemint_graph graph) {
  return guarded([&] { required(executable, "executable").executable.update(required(graph, "graph").graph); });
}

tilemint_status tilemint_conditional_begin(tilemint_stream stream, int32_t kind, const tilemint_tensor* flag,
                                           tilemint_conditional* conditional, tilemint_stream* body) {
  return make_handle(conditional, "conditional", [&] {
    tilemint_stream& inner = required(body, "body");
    const ArgumentReader read(stream, "conditional");
    auto nested = std::make_shared<tilemint_conditional_s::Nested>(*stream, static_cast<Conditional::Kind>(kind),
                                                                   read(flag, "the flag"));
    inner = new tilemint_stream_s{nested, nested->conditional.body()};
    return tilemint_conditional_s{std::move(nested)};
  });
}

tilemint_status tilemint_conditional_finish(tilemint_conditional conditional) {
  return guarded([&] { required(conditional, "conditional").nested->conditional.finish(); });
}

void tilemint_conditional_destroy(tilemint_conditional conditional) {
  if (conditional != nullptr) conditional->nested->conditional.abandon();
  delete conditional;
}
