#include <algorithm>
#include <cstring>

#include "driver/context.hpp"
#include "support/catch.hpp"
#include "support/gpu.hpp"
#include "support/host_graph.hpp"
#include "support/operations.hpp"
#include "support/raw_driver.hpp"

using namespace test;
using namespace tilemint;

namespace {

using Ints = std::vector<std::int32_t>;

void set(StreamRef on, std::int32_t* to, std::int32_t value) { fill_bytes(on, to, 1, &value, sizeof value); }
void assign(StreamRef on, std::int32_t* to, const std::int32_t* from) { copy_bytes(on, to, from, sizeof *to); }

std::size_t used_bytes() {
  stream().synchronize();
  const PoolRef pool = PoolRef::of_library(stream().device());
  pool.trim();
  return pool.usage().used_bytes;
}

}  // namespace

TEST_CASE("a capture runs nothing, and its fork and join become edges", "[graphs]") {
  const Stream side(stream().device());
  const Buffer<std::int32_t> cells(stream(), Ints(4));
  std::int32_t* const at = cells.data();
  const Graph graph = capture(stream(), [&] {
    set(stream(), at, 5);
    side.wait(stream());
    CHECK(side.is_capturing());
    assign(side, at + 1, at);
    set(stream(), at + 2, 7);
    stream().wait(side);
    assign(stream(), at + 3, at + 1);
  });
  CHECK(cells.to_host() == Ints(4));
  Executable(graph).launch(stream());
  CHECK(cells.to_host() == Ints{5, 5, 7, 5});

  const std::vector<Node> nodes = graph.nodes();
  REQUIRE(nodes.size() == 4);
  const auto writer = [&](int cell) -> std::size_t {
    return std::ranges::find(nodes, at + cell, &Node::to) - nodes.begin();
  };
  CHECK(nodes.at(writer(1)).after == std::vector{writer(0)});
  CHECK(nodes.at(writer(2)).after == std::vector{writer(0)});
  CHECK(nodes.at(writer(3)).after == std::vector{std::min(writer(1), writer(2)), std::max(writer(1), writer(2))});
  CHECK(nodes[writer(2)].kind == Node::Kind::fill);
  CHECK(nodes[writer(2)].value == 7);
  CHECK(nodes[writer(3)].kind == Node::Kind::copy);
  CHECK(nodes[writer(3)].from == at + 1);
  CHECK(nodes[writer(3)].bytes == 4);
}

TEST_CASE("a kernel's node shows its name, shape and parameters", "[graphs]") {
  const Kernel put = Template::from_source("__global__ void put(int* x, short n) { *x = n; }").instantiate("put");
  const Buffer<std::int32_t> cell(stream(), 1);
  const Graph graph = capture(stream(), [&] {
    put.launch(stream(), {.grid = {3, 2}, .block = {32}, .shared_bytes = 64}, cell.view({1}), 258);
  });
  const Node node = graph.nodes().at(0);
  CHECK(node.kind == Node::Kind::kernel);
  CHECK_CONTAINS(node.name, "put");
  CHECK(std::array{node.grid.x, node.grid.y, node.block.x, node.cluster, node.shared_bytes} ==
        std::array{3U, 2U, 32U, 1U, 64U});
  const void* const address = cell.data();
  CHECK(node.parameters ==
        std::vector<std::string>{std::string(reinterpret_cast<const char*>(&address), sizeof address), "\2\1"});
}

TEST_CASE("an executable takes new values from a graph of its shape, and refuses another", "[graphs]") {
  const Buffer<std::int32_t> cells(stream(), Ints(3));
  Executable executable(capture(stream(), [&] { set(stream(), cells.data(), 1); }));
  executable.launch(stream());
  executable.update(capture(stream(), [&] { set(stream(), cells.data() + 1, 2); }));
  const Graph longer = capture(stream(), [&] {
    set(stream(), cells.data() + 2, 3);
    set(stream(), cells.data() + 2, 4);
  });
  CHECK_FAILS(executable.update(longer), "other nodes or edges", "make a new one");
  executable.launch(stream());
  CHECK(cells.to_host() == Ints{1, 2, 0});
}

TEST_CASE("a capture that goes wrong says why, and leaves its streams usable", "[graphs]") {
  const Stream own(stream().device()), side(stream().device());
  Buffer<std::int32_t> cell(own, Ints{0});
  const auto unjoined = [&] {
    side.wait(own);
    set(side, cell.data(), 1);
  };
  CHECK_FAILS(capture(own, unjoined), "not joined");
  const auto waits_past_the_library = [&] {
    const driver::ContextGuard guard(own.device());
    driver::api().cuStreamSynchronize(own.handle());
  };
  CHECK_FAILS(capture(own, waits_past_the_library), "invalidated", "waiting");
  CHECK_FAILS(capture(own, [&] { const Capture inner(own); }), "already");
  CHECK_FAILS(capture(own, [] { throw std::runtime_error("the caller's"); }), "the caller's");
  CHECK_FAILS(Capture(StreamRef(own.device(), nullptr)), "legacy default stream");
  Capture twice(own);
  CHECK(twice.finish().nodes().empty());
  CHECK_FAILS(twice.finish(), "finished already");
  CHECK_FALSE(side.is_capturing());
  CHECK(cell.to_host() == Ints{0});
}

TEST_CASE("the library refuses its own calls that would spoil a capture or a body", "[graphs]") {
  const Buffer<std::int32_t> cell(stream(), Ints{1});
  const Executable other(capture(stream(), [] {}));
  const auto try_all = [&](StreamRef on) {
    CHECK_FAILS(on.synchronize(), "cannot wait for a stream that is being captured");
    CHECK_FAILS(on.device().synchronize(), "cannot wait for a device");
    CHECK_FAILS(Buffer<int>(on, 1).to_host(), "being captured");
    CHECK_FAILS(other.launch(on), "capture its work instead");
  };
  Executable(capture(stream(), [&] {
    try_all(stream());
    run_if(stream(), cell.view({}), try_all);  // which leaves this body empty
    set(stream(), cell.data(), 2);
  })).launch(stream());
  CHECK(cell.to_host() == Ints{2});
}

TEST_CASE("memory that is freed in a capture lasts as long as the last executable", "[graphs]") {
  const Buffer<std::int32_t> cell(stream(), Ints{0});
  const std::size_t before = used_bytes();
  {
    std::optional<Buffer<std::int32_t>> earlier(std::in_place, stream(), Ints{9});
    const Executable executable(capture(stream(), [&] {
      const Buffer<std::int32_t> passing(stream(), 1 << 20);
      assign(stream(), passing.data(), earlier->data());
      assign(stream(), cell.data(), passing.data());
      earlier.reset();
    }));
    CHECK(used_bytes() > before + (4 << 20));
    executable.launch(stream());
    CHECK(cell.to_host() == Ints{9});
  }
  CHECK(eventually([&] { return used_bytes() == before; }));
}

TEST_CASE("an executable of the host program's holds the graph's memory too", "[graphs]") {
  const std::size_t before = used_bytes();
  const driver::ContextGuard guard(stream().device());
  CUgraphExec hosts = nullptr;
  {
    const Graph graph = capture(stream(), [] { Buffer<std::int32_t>(stream(), 1 << 20).fill(1); });
    Executable(graph).launch(stream());
    DRIVER(cuGraphInstantiateWithFlags)(&hosts, graph.handle(), 0);
  }
  DRIVER(cuGraphLaunch)(hosts, stream().handle());
  CHECK(used_bytes() == before + (4 << 20));
  DRIVER(cuGraphExecDestroy)(hosts);
  CHECK(eventually([&] { return used_bytes() == before; }));
}

TEST_CASE("a graph's calls share scratch on one stream, but not across a fork", "[graphs]") {
  const Stream side(stream().device());
  const Buffer<std::int32_t> x(stream(), Ints(1 << 20, 1)), sums(stream(), Ints(2));
  const auto sum = [&](StreamRef on, int i) { reduce(on, x.view({1 << 20}), Tensor(sums.data() + i, {})); };
  const std::size_t before = used_bytes();
  const auto scratch_of = [&](auto queue) {
    REQUIRE(eventually([&] { return used_bytes() == before; }));
    const Executable executable(capture(stream(), queue));
    executable.launch(stream());
    return used_bytes() - before;
  };
  const std::size_t one = scratch_of([&] { sum(stream(), 0); });
  CHECK(one > 0);
  CHECK(scratch_of([&] { sum(stream(), 0), sum(stream(), 1); }) == one);
  CHECK(scratch_of([&] { side.wait(stream()), sum(stream(), 0), sum(side, 1), stream().wait(side); }) == 2 * one);
  const auto on_passing_streams = [&] {
    Event fork(stream().device());
    fork.record(stream());
    for (int i = 0; i < 2; ++i) {
      const Stream passing(stream().device());  // both may get one handle
      passing.wait(fork);
      sum(passing, i);
      stream().wait(passing);
    }
  };
  CHECK(scratch_of(on_passing_streams) == 2 * one);
  CHECK(sums.to_host() == Ints(2, kernels_run ? 1 << 20 : 0));
}

TEST_CASE("a branch follows its flag at each launch", "[graphs]") {
  Buffer<std::int64_t> flag(stream(), 1);
  Buffer<std::int32_t> cell(stream(), 1);
  const Graph graph =
      capture(stream(), [&] { run_if(stream(), flag.view({}), [&](StreamRef body) { set(body, cell.data(), 1); }); });
  CHECK(std::ranges::count(graph.nodes(), Node::Kind::conditional, &Node::kind) == 1);
  const Executable executable(graph);
  for (const std::int64_t value : {1L, 0L, 1L << 40, 0L, -1L}) {
    flag.fill(value);
    cell.fill(0);
    executable.launch(stream());
    CHECK(cell.to_host() == Ints{value != 0 ? 1 : 0});
  }
}

TEST_CASE("a loop runs until its body clears the flag, in any capture and around a branch", "[graphs]") {
  // Each round moves the queue up by one, and keeps what was in front.
  Buffer<std::int32_t> queue(stream(), 5);
  std::int32_t* const at = queue.data();
  const auto loop = [&] {
    run_while(stream(), Tensor(at, {}), [&](StreamRef body) {
      run_if(body, Tensor(at + 1, {}), [&](StreamRef inner) { assign(inner, at + 4, at); });
      for (int i = 0; i < 3; ++i) assign(body, at + i, at + i + 1);
    });
  };
  const Executable own(capture(stream(), loop));
  const HostGraph hosts(stream(), loop);
  for (const auto& [start, end] :
       {std::pair{Ints{3, 2, 1, 0, 0}, Ints{0, 0, 0, 0, 2}}, std::pair{Ints{0, 2, 1, 0, 0}, Ints{0, 2, 1, 0, 0}}}) {
    queue.copy_from(start);
    own.launch(stream());
    CHECK(queue.to_host() == end);
    queue.copy_from(start);
    hosts.launch();
    CHECK(queue.to_host() == end);
  }
}

TEST_CASE("a loop whose body throws cannot run for ever", "[graphs]") {
  const Buffer<std::int32_t> cells(stream(), Ints{1, 0});
  const auto body = [&](StreamRef on) {
    set(on, cells.data() + 1, 8);
    throw std::runtime_error("half done");
  };
  Executable(capture(stream(), [&] {
    CHECK_FAILS(run_while(stream(), cells.view({1}), body), "half done");
  })).launch(stream());
  CHECK(cells.to_host() == Ints{1, 8});
}

TEST_CASE("a capture that ends before its conditionals ends them first", "[graphs]") {
  const Buffer<std::int32_t> flag(stream(), Ints{1});
  std::optional<Capture> capturing(std::in_place, stream());
  Conditional outer(stream(), Conditional::Kind::loop, flag.view({}));
  const Conditional inner(outer.body(), Conditional::Kind::loop, flag.view({}));
  SECTION("by being finished") { CHECK_FAILS(capturing->finish(), "still open"); }
  SECTION("by being dropped") { capturing.reset(); }
  CHECK_FALSE(stream().is_capturing());
  CHECK_FALSE(inner.body().is_capturing());
  CHECK_FAILS(outer.finish(), "finished already");
}

TEST_CASE("a conditional refuses a bad flag, and a stream that is not captured", "[graphs]") {
  const Buffer<std::int32_t> flags(stream(), 2);
  const std::int32_t on_host = 0;
  const auto nothing = [](StreamRef) {};
  CHECK_FAILS(run_if(stream(), flags.view({1}), nothing), "being captured");
  const Capture capturing(stream());
  CHECK_FAILS(run_if(stream(), flags.view({2}), nothing), "2 i32", "one bool or integer");
  CHECK_FAILS(run_if(stream(), Tensor(flags.data(), DType::f32, {1}), nothing), "1 f32");
  CHECK_FAILS(run_while(stream(), Tensor(&on_host, {}), nothing), "the flag is in host memory");
}

TEST_CASE("the problem line of conditionals runs", "[graphs]") {
  CHECK(Problem::parse("conditional").at(0).run(stream()).passed);
}
