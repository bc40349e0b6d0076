// What only the mock driver can show of the resources: two devices, older drivers, and faults.
#include "mock_driver/mock.hpp"
#include "support/catch.hpp"
#include "support/gpu.hpp"

using namespace tilemint;
using test::stream;

namespace {

void use_every_resource(Device device) {
  const Stream narrow(Partition::split(device, 8).first);
  const MemoryPool pool(device);
  const PinnedBuffer<int> pinned(device, 1);
  const Buffer<int> flag(narrow, pool, 1);
  *pinned.data() = 1;
  copy_bytes(narrow, flag.data(), pinned.data(), sizeof(int), {});
  const Graph graph =
      capture(narrow, [&] { run_if(narrow, flag.view({}), [](StreamRef body) { Buffer<int>(body, 1).fill(2); }); });
  Executable executable(graph);
  executable.update(graph);
  executable.launch(narrow);
  (void)graph.nodes();
}

mock::Counts alive() {
  mock::Counts counts = mock::counts();
  counts.launches = 0;
  return counts;
}

}  // namespace

TEST_CASE("a driver error in any resource is reported by name and leaks nothing", "[driver]") {
  const std::string function =
      GENERATE(as<std::string>{}, "cuDevSmResourceSplitByCount", "cuGreenCtxStreamCreate", "cuMemPoolCreate",
               "cuMemPoolSetAttribute", "cuMemHostAlloc", "cuStreamBeginCapture", "cuUserObjectCreate",
               "cuGraphRetainUserObject", "cuStreamCreate", "cuGraphConditionalHandleCreate", "cuGraphAddNode",
               "cuStreamBeginCaptureToGraph", "cuStreamSynchronize", "cuGraphInstantiateWithFlags",
               "cuGraphReleaseUserObject", "cuGraphExecUpdate", "cuGraphLaunch", "cuGraphGetNodes");
  INFO(function);
  use_every_resource(Device(1));
  const mock::Counts before = alive();
  mock::fail_next(function, CUDA_ERROR_LAUNCH_FAILED);
  CHECK_FAILS(use_every_resource(Device(1)), "cannot ", "CUDA_ERROR_LAUNCH_FAILED");
  CHECK((alive() == before));
  CHECK(mock::context_depth() == 0);
}

TEST_CASE("a split that the driver fails can be tried again", "[driver]") {
  mock::fail_next("cuGreenCtxCreate", CUDA_ERROR_OUT_OF_MEMORY);
  CHECK_FAILS(Partition::split(Device(1), 104), "cannot create a partition", "OUT_OF_MEMORY");
  CHECK(Stream(Partition::split(Device(1), 104).second).target().sm_count == 28);
}

TEST_CASE("a graph's memory outlasts a launch that is under way, also past an update", "[driver]") {
  const auto with_memory = [] { return capture(stream(), [] { Buffer<int>(stream(), 1).fill(0); }); };
  const auto allocations = [] { return mock::counts().allocations; };
  const PoolRef pool = PoolRef::of_library(stream().device());
  pool.trim();
  std::optional<Executable> executable(with_memory());
  const std::size_t held = allocations();
  executable->launch(stream());
  SECTION("updated") {
    const Graph other = with_memory();
    mock::fail_next("cuEventQuery", CUDA_ERROR_NOT_READY);
    executable->update(other);
    CHECK(allocations() == held + 1);
    executable.reset();
  }
  SECTION("destroyed") {
    mock::fail_next("cuEventQuery", CUDA_ERROR_NOT_READY);
    executable.reset();
    CHECK(allocations() == held);
  }
  pool.trim();
  CHECK(allocations() == held - 1);
}

TEST_CASE("a body that fails is an error, and the captures around it are left open", "[driver]") {
  const Stream own{Device(1)}, side{Device(1)};
  const Buffer<int> flag(side, 1);
  const auto leaves_a_fork = [&](StreamRef body) {
    side.wait(body);
    Buffer<int>(side, 1).fill(0);
  };
  Capture capturing(own);
  const auto nested = [&](StreamRef body) { run_while(body, flag.view({}), leaves_a_fork); };
  CHECK_FAILS(run_if(own, flag.view({}), nested), "unjoined fork", "must stay open");
  CHECK_FAILS(capturing.finish(), "must stay open");
  CHECK(own.is_capturing());
  CHECK_NOTHROW(use_every_resource(Device(1)));
}

TEST_CASE("a loop that lacks its last kernel gives no graph", "[driver]") {
  const Buffer<int> flag(stream(), 1);
  const auto body = [](StreamRef) { mock::fail_next("cuLaunchKernelEx", CUDA_ERROR_LAUNCH_FAILED); };
  const auto goes_on = [&] { CHECK_FAILS(run_while(stream(), flag.view({}), body), "CUDA_ERROR_LAUNCH_FAILED"); };
  CHECK_FAILS(capture(stream(), goes_on), "could not be finished");
  CHECK_FALSE(stream().is_capturing());
}

TEST_CASE("a pool that a buffer outlives is destroyed once it is empty", "[driver]") {
  const PoolRef own = PoolRef::of_library(stream().device());
  own.trim();
  const std::size_t before = mock::counts().pools;
  {
    const RawBuffer survivor(stream(), MemoryPool(stream().device()), 8);
    own.trim();
    CHECK(mock::counts().pools == before + 1);
  }
  own.trim();
  CHECK(mock::counts().pools == before);
}

TEST_CASE("pools and graphs of two devices do not mix", "[driver]") {
  const Stream far{Device(1)};
  const MemoryPool pool(Device(1));
  const Graph graph = capture(far, [] {});
  CHECK_FAILS(RawBuffer(stream(), pool, 8), "pool is of device 1", "on device 0");
  CHECK_FAILS(PoolRef(Device(0), pool.handle()), "of device 1, not of device 0");
  CHECK_FAILS(Executable(graph).launch(stream()), "graph of device 1", "stream of device 0");
  CHECK_FAILS(Executable(capture(stream(), [] {})).update(graph), "graph of device 1", "one of device 0");
}

TEST_CASE("when memory runs out, the library's pool gives back what it keeps", "[driver]") {
  const PoolRef own = PoolRef::of_library(Device(1));
  const Stream far{Device(1)};
  (void)RawBuffer(far, 1 << 20);
  const MemoryPool other(Device(1));
  mock::fail_next("cuMemAllocFromPoolAsync", CUDA_ERROR_OUT_OF_MEMORY);
  CHECK(RawBuffer(far, other, 64).data() != nullptr);
  CHECK(own.usage().reserved_bytes == own.usage().used_bytes);
}

TEST_CASE("copies use the newest function that the driver has", "[versions]") {
  const int version = mock::version();
  const Buffer<int> cells(stream(), 4);
  int* const at = cells.data();
  const char* const batch = version >= 13000   ? "cuMemcpyBatchAsync_v2"
                            : version >= 12080 ? "cuMemcpyBatchAsync"
                                               : "cuMemcpyAsync";
  copy_batch(stream(), std::array<Copy, 2>{{{at, at + 1, 4}, {at + 2, at + 3, 4}}});
  CHECK(mock::last_copy().starts_with(batch));
  copy_bytes(stream(), at, at + 1, 4, {});
  CHECK(mock::last_copy().starts_with(version >= 13020 ? "cuMemcpyWithAttributesAsync" : batch));
}

TEST_CASE("a driver without partitions names the one to install", "[versions]") {
  CHECK_FAILS(Partition::split(Device(0), 8), mock::version() < 12050 ? "install driver 555" : "nothing was thrown");
}

TEST_CASE("a partition's stream is borrowed and takes a conditional on every driver that has them", "[versions]") {
  if (mock::version() < 12050) return;
  const Stream narrow(Partition::split(Device(0), 8).first);
  CHECK(StreamRef(Device(0), narrow.handle()).target().sm_count == 8);
  CHECK_NOTHROW(use_every_resource(Device(0)));
}

TEST_CASE("traits follow the compute capability", "[driver]") {
  CHECK(Traits::of(80) == Traits{2048, 32, 65536, 164 << 10, 163 << 10, 1, false, false, false});
  CHECK(Traits::of(90) == Traits{2048, 32, 65536, 228 << 10, 227 << 10, 8, true, true, true});
  CHECK(Traits::of(89).has_fp8_products);
  CHECK_FALSE(Traits::of(100).has_wgmma);
  CHECK_FAILS(Traits::of(9), "9");
}
