#include <array>
#include <vector>

#include "capi/checks.hpp"
#include "mock_driver/mock.hpp"

using test::defaults;

namespace {

/// Four integers on a stream of a partition whose handles are gone already.
struct OnPartition {
  OnPartition() {
    tilemint_partition part = nullptr;
    tilemint_partition rest = nullptr;
    CHECK_OK(tilemint_device_split(1, 24, &part, &rest));
    CHECK_OK(tilemint_stream_create_on(part, &stream));
    tilemint_partition_destroy(part);
    tilemint_partition_destroy(rest);
    CHECK_OK(tilemint_buffer_create(stream, sizeof(Cells), &buffer));
    cells = static_cast<int*>(tilemint_buffer_data(buffer));
    CHECK_OK(tilemint_copy_bytes(stream, cells, Cells{1, 2, 3, 4}.data(), sizeof(Cells), nullptr));
  }
  OnPartition(const OnPartition&) = delete;
  OnPartition& operator=(const OnPartition&) = delete;
  ~OnPartition() {
    tilemint_stream_destroy(stream);
    tilemint_buffer_destroy(buffer);
  }

  using Cells = std::array<int, 4>;
  [[nodiscard]] Cells read() const { return {cells[0], cells[1], cells[2], cells[3]}; }

  tilemint_stream stream = nullptr;
  tilemint_buffer buffer = nullptr;
  int* cells = nullptr;
};

}  // namespace

TEST_CASE_METHOD(OnPartition, "a loop is captured, read, launched and updated through the C API", "[capi]") {
  const tilemint_tensor flag{cells, {TILEMINT_DEVICE_CUDA, 1}, 0, {TILEMINT_DTYPE_INT, 32, 1}, nullptr, nullptr, 0};
  const int zero = 0;
  tilemint_capture capture = nullptr;
  tilemint_conditional loop = nullptr;
  tilemint_stream body = nullptr;
  tilemint_graph graph = nullptr;
  tilemint_executable executable = nullptr;
  CHECK_OK(tilemint_capture_begin(stream, &capture));
  CHECK_REFUSED(tilemint_conditional_begin(stream, 2, &flag, &loop, &body), "2 is not a kind");
  CHECK_OK(tilemint_conditional_begin(stream, TILEMINT_CONDITIONAL_LOOP, &flag, &loop, &body));
  int sm_count = 0;
  CHECK_OK(tilemint_stream_get_sm_count(body, &sm_count));
  CHECK(sm_count == 24);
  CHECK_OK(tilemint_fill_bytes(body, cells, 2, &zero, sizeof zero));
  CHECK_OK(tilemint_conditional_finish(loop));
  tilemint_conditional_destroy(loop);
  tilemint_stream_destroy(body);
  CHECK_OK(tilemint_capture_finish(capture, &graph));
  tilemint_capture_destroy(capture);

  std::vector<std::array<std::size_t, 3>> seen;
  const auto note = [](const tilemint_node* node, void* user) {
    static_cast<decltype(seen)*>(user)->push_back({std::size_t(node->kind), node->after_count, node->parameter_count});
  };
  CHECK_OK(tilemint_graph_each_node(graph, note, &seen));
  CHECK(seen == decltype(seen){{TILEMINT_NODE_KERNEL, 0, 3}, {TILEMINT_NODE_CONDITIONAL, 1, 0}});

  CHECK_OK(tilemint_graph_instantiate(graph, &executable));
  CHECK_OK(tilemint_executable_update(executable, graph));
  tilemint_graph_destroy(graph);
  CHECK_OK(tilemint_executable_launch(executable, stream));
  tilemint_executable_destroy(executable);
  CHECK(read() == Cells{0, 0, 3, 4});
}

TEST_CASE_METHOD(OnPartition, "pools, pinned memory and batches work through the C API", "[capi]") {
  const std::size_t threshold = 0;
  auto properties = defaults<tilemint_pool_properties>();
  properties.release_threshold = &threshold;
  properties.max_bytes = 2 << 20;
  properties.no_reuse_by_waiting = 1;
  tilemint_pool first = nullptr;
  tilemint_pool pool = nullptr;
  CHECK_OK(tilemint_pool_create(1, &properties, &first));
  CHECK_OK(tilemint_pool_create_like(first, &pool));
  tilemint_pool_destroy(first);

  tilemint_buffer own = nullptr;
  CHECK(tilemint_buffer_create_from(stream, pool, 4 << 20, &own) == TILEMINT_OUT_OF_MEMORY);
  CHECK_OK(tilemint_buffer_create_from(stream, pool, 64, &own));
  auto info = defaults<tilemint_pool_info>();
  CHECK_OK(tilemint_pool_get_info(pool, &info));
  CHECK(std::array{info.device, info.reuse_when_done, info.reuse_by_waiting} == std::array<std::int64_t, 3>{1, 1, 0});
  CHECK(std::array{info.release_threshold, info.max_bytes, info.used_bytes} == std::array{0UL, 2UL << 20, 64UL});
  tilemint_pool_destroy(pool);
  tilemint_buffer_destroy(own);

  tilemint_pinned pinned = nullptr;
  CHECK_OK(tilemint_pinned_create(1, sizeof(int), &pinned));
  const int& nine = *static_cast<int*>(tilemint_pinned_data(pinned)) = 9;
  const std::array<tilemint_copy_item, 2> copies{{{cells, &nine, 4}, {cells + 1, cells + 3, 4}}};
  auto options = defaults<tilemint_copy_options>();
  options.access = 3;
  CHECK_REFUSED(tilemint_copy_batch(stream, copies.data(), 2, &options), "3 is not a way");
  CHECK_OK(tilemint_copy_batch(stream, copies.data(), 2, nullptr));
  tilemint_pinned_destroy(pinned);
  CHECK(read() == Cells{9, 4, 3, 4});
}

TEST_CASE_METHOD(OnPartition, "only a borrowed handle wraps another stream, and follows its size", "[capi]") {
  tilemint_stream borrowed = nullptr;
  void* handle = nullptr;
  int sm_count = 0;
  CHECK_OK(tilemint_stream_get_cuda(stream, &handle));
  CHECK_OK(tilemint_stream_borrow(0, nullptr, &borrowed));
  CHECK_REFUSED(tilemint_stream_rebind(stream, 0, nullptr), "tilemint_stream_borrow");
  CHECK_REFUSED(tilemint_stream_rebind(borrowed, 0, handle), "of device 1");
  CHECK_OK(tilemint_stream_rebind(borrowed, 1, handle));
  CHECK_OK(tilemint_stream_get_sm_count(borrowed, &sm_count));
  CHECK(sm_count == 24);
  tilemint_stream_destroy(borrowed);
}
