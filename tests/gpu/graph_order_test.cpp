// What a graph's memory waits for. Each test holds a stream up with a kernel that waits for the host.
#include <atomic>
#include <optional>

#include "support/catch.hpp"
#include "support/gpu.hpp"
#include "support/host_graph.hpp"

using namespace test;
using namespace tilemint;

namespace {

/// Stops a stream until open(), or for at most two seconds.
class Gate {
 public:
  Gate() { kernel_.prepare(stream().device()); }

  void stop(StreamRef on) {
    *flag_.data() = 0;
    kernel_.launch(on, {.grid = {1}, .block = {1}}, reinterpret_cast<std::uint64_t>(flag_.data()));
  }
  void open() { std::atomic_ref(*flag_.data()).store(1); }

 private:
  PinnedBuffer<int> flag_{stream().device(), 1};
  Kernel kernel_ = Template::from_source(R"(
    __global__ void gate(unsigned long long flag) {
      for (int i = 0; i < 20000 && *reinterpret_cast<volatile int*>(flag) == 0; ++i) __nanosleep(100000);
    })")
                       .instantiate("gate");
};

}  // namespace

TEST_CASE("a buffer that is freed in a capture outlasts the work from before it, on any stream", "[graphs]") {
  const Stream first(stream().device()), side(stream().device());
  const MemoryPool pool(stream().device());
  const bool is_own_capture = GENERATE(true, false);
  const bool is_forked = GENERATE(true, false);
  const StreamRef user = is_forked ? side : first;
  CAPTURE(is_own_capture, is_forked);
  Gate gate;
  std::optional<Buffer<int>> buffer(std::in_place, user, pool, 1 << 20);
  gate.stop(user);
  buffer->fill(1);
  const auto drop = [&] {
    side.wait(first);
    buffer.reset();
    first.wait(side);
  };
  if (is_own_capture) {
    (void)capture(first, drop);
  } else {
    const HostGraph graph(first, drop);
  }
  const auto used_bytes = [&] {
    pool.trim();
    return pool.usage().used_bytes;
  };
  std::this_thread::sleep_for(std::chrono::milliseconds(100));
  CHECK(used_bytes() == 4 << 20);
  gate.open();
  CHECK(eventually([&] { return used_bytes() == 0; }));
}

TEST_CASE("executables that share a graph's scratch take turns", "[graphs]") {
  const Stream one(stream().device()), other(stream().device());
  const Buffer<std::int32_t> x(stream(), std::vector<std::int32_t>(1 << 20, 1));
  const Buffer<std::int64_t> sum(stream(), 1);
  stream().synchronize();
  const Graph graph = capture(one, [&] { reduce(one, x.view({1 << 20}), sum.view({})); });
  const Executable first(graph), second(graph);
  Gate gate;
  Event second_has_ended(stream().device());
  first.launch(one);
  second.launch(other);
  stream().device().synchronize();
  gate.stop(one);
  first.launch(one);
  second.launch(other);
  second_has_ended.record(other);
  std::this_thread::sleep_for(std::chrono::milliseconds(100));
  CHECK_FALSE(second_has_ended.is_done());
  gate.open();
  second_has_ended.synchronize();
  CHECK(sum.to_host()[0] == 1 << 20);
}
