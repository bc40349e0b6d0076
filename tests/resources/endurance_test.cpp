// Nothing grows with the number of calls, or of resources that have come and gone.
#include <malloc.h>

#include "support/catch.hpp"
#include "support/gpu.hpp"
#include "support/operations.hpp"
#include "support/raw_driver.hpp"

using namespace test;
using namespace tilemint;

namespace {

struct Footprint {
  std::int64_t host = 0;
  std::int64_t device = 0;

  /// On the mock driver, the device's memory and the driver's objects are all on the host's heap.
  static Footprint now() {
    stream().device().synchronize();
    const PoolRef pool = PoolRef::of_library(stream().device());
    pool.trim();
    std::size_t used = pool.usage().reserved_bytes;
    if (kernels_run) {
      CUcontext context = nullptr;
      std::size_t free = 0;
      DRIVER(cuStreamGetCtx)(stream().handle(), &context);
      DRIVER(cuCtxSetCurrent)(context);
      DRIVER(cuMemGetInfo)(&free, &used);
      used -= free;
    }
    const auto heap = mallinfo2();
    return {static_cast<std::int64_t>(heap.uordblks + heap.hblkhd), static_cast<std::int64_t>(used)};
  }
};

/// A first tenth fills the caches of the driver and the heap. After it, the smallest leak of a round would pass the
/// limit.
template <class Round>
void check_flat(const char* name, int rounds, Round round) {
  INFO(name);
  for (int i = 0; i < rounds / 10; ++i) round();
  const Footprint before = Footprint::now();
  for (int i = 0; i < rounds; ++i) round();
  const Footprint after = Footprint::now();
  CHECK(after.host - before.host < 128 << 10);
  CHECK(after.device <= before.device);
}

}  // namespace

TEST_CASE("a million calls leave memory flat", "[.endurance]") {
  const Operations operations(stream().device());
  const auto& calls = operations.calls();
  std::size_t next = 0;
  check_flat("calls", 1'000'000, [&] { calls[next++ % calls.size()].queue(stream()); });
}

TEST_CASE("launches of a graph that has scratch leave memory flat", "[.endurance]") {
  const Buffer<std::int32_t> x(stream(), std::vector<std::int32_t>(1 << 20)), sum(stream(), 1);
  const Executable executable(capture(stream(), [&] { reduce(stream(), x.view({1 << 20}), sum.view({})); }));
  check_flat("launches", 100'000, [&] { executable.launch(stream()); });
}

TEST_CASE("ten thousand rounds of each resource leave memory flat", "[.endurance]") {
  const auto check_in_section = [](const char* name, auto round) {
    SECTION(name) { check_flat(name, 10'000, round); }
  };
  const Device device = stream().device();
  const Buffer<std::int32_t> x(stream(), std::vector<std::int32_t>(1 << 20)), flag(stream(), std::vector{1});
  const auto sum = [&](StreamRef on) { reduce(on, x.view({1 << 20}), flag.view({})); };
  check_in_section("streams", [&] { Stream(device).wait(stream()); });
  check_in_section("events", [&] { Event(device).record(stream()); });
  check_in_section("buffers", [&] { Buffer<int>(stream(), 1000).fill(0); });
  check_in_section("pinned buffers", [&] { (void)RawPinnedBuffer(device, 4096); });
  check_in_section("pools", [&] {
    // A pool holds its address space, by default that of the whole device twice over, until its frees are done.
    (void)RawBuffer(stream(), MemoryPool(device, {.max_bytes = 32 << 20}), 4096);
    stream().synchronize();
  });
  check_in_section("partitions", [&] { Stream(Partition::split(device, 16).first).wait(stream()); });
  check_in_section("graphs", [&] { Executable(capture(stream(), [&] { sum(stream()); })).launch(stream()); });
  check_in_section("conditionals", [&] {
    Executable(capture(stream(), [&] { run_if(stream(), flag.view({}), sum); })).launch(stream());
  });
  check_in_section("shared tensors", [&] {
    const auto buffer = std::make_shared<const RawBuffer>(stream(), 64);
    (void)SharedTensor::from_dlpack(SharedTensor(buffer->view(DType::u8, {64}), buffer).to_dlpack());
  });
}
