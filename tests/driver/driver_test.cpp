#include <sys/wait.h>
#include <unistd.h>

#include <future>

#include "driver/tensor_map.hpp"
#include "mock_driver/mock.hpp"
#include "support/catch.hpp"
#include "tilemint/tilemint.hpp"

namespace {

using namespace tilemint;

Kernel touch() { return Template::from_source("__global__ void touch(int* x) { *x = 1; }").instantiate("touch"); }

/// Goes through every kind of object of the driver layer.
void use_everything(Device device) {
  const Stream stream(device);
  Buffer<int> buffer(stream, 4);
  Event event(device);
  buffer.fill(7);
  touch().launch(stream, {.grid = {1}, .block = {1}}, buffer.view({4}));
  event.record(stream);
  stream.wait(event);
  (void)buffer.to_host();
  device.synchronize();
}

/// Makes a device's primary context current, as a host program would.
class Current {
 public:
  explicit Current(int device) {
    cuDevicePrimaryCtxRetain(&context_, device);
    cuCtxPushCurrent(context_);
  }
  Current(const Current&) = delete;
  Current& operator=(const Current&) = delete;
  ~Current() { cuCtxPopCurrent(nullptr); }

  [[nodiscard]] bool is_undisturbed() const {
    CUcontext now = nullptr;
    cuCtxGetCurrent(&now);
    return now == context_ && mock::context_depth() == 1;
  }

 private:
  CUcontext context_ = nullptr;
};

template <class F>
Status status_of(F f) {
  try {
    f();
  } catch (const Error& error) {
    return error.status();
  }
  return Status::ok;
}

template <class T>
void check_fill(StreamRef stream, T value) {
  Buffer<T> buffer(stream, 5);
  buffer.fill(value);
  CHECK(buffer.to_host() == std::vector<T>(5, value));
}

}  // namespace

TEST_CASE("devices are described as the driver shows them", "[driver]") {
  REQUIRE(Device::count() == 2);
  CHECK(Device(1).name() == "Stand-in 1");
  CHECK(Device(1).target() == Target::named("sm_90a"));
  CHECK_FAILS(Device(2), "no device 2", "shows 2");
  CHECK_FAILS(Device(-1), "no device -1");
}

TEST_CASE("calls run on their own device and leave the caller's context current", "[driver]") {
  const int callers = GENERATE(0, 1);
  const int ours = GENERATE(0, 1);
  const Current current(callers);
  use_everything(Device(ours));
  CHECK(mock::last_launch().device == ours);
  CHECK(current.is_undisturbed());
}

TEST_CASE("a fresh thread can use a loaded kernel, and is left with no context", "[driver]") {
  use_everything(Device(0));
  const mock::Counts before = mock::counts();
  auto depth = std::async(std::launch::async, [] {
    use_everything(Device(0));
    return mock::context_depth();
  });
  CHECK(depth.get() == 0);
  CHECK(mock::counts().launches == before.launches + 1);
  CHECK(mock::counts().loads == before.loads);
}

TEST_CASE("a driver error is reported by name, leaks nothing, and leaves the library usable", "[driver]") {
  const std::string function =
      GENERATE(as<std::string>{}, "cuCtxPushCurrent", "cuStreamCreate", "cuEventCreate", "cuMemAllocFromPoolAsync",
               "cuPointerGetAttributes", "cuMemsetD32Async", "cuLaunchKernelEx", "cuEventRecord", "cuStreamWaitEvent",
               "cuMemcpyAsync", "cuStreamSynchronize", "cuCtxSynchronize");
  INFO(function);
  const Current current(1);
  use_everything(Device(0));
  const mock::Counts before = mock::counts();
  mock::fail_next(function, CUDA_ERROR_LAUNCH_FAILED);
  CHECK_FAILS(use_everything(Device(0)), "cannot ", "CUDA_ERROR_LAUNCH_FAILED");
  CHECK(current.is_undisturbed());
  CHECK(mock::counts().allocations == before.allocations);
  CHECK(mock::counts().streams == before.streams);
  CHECK(mock::counts().events == before.events);
  CHECK_NOTHROW(use_everything(Device(0)));
}

TEST_CASE("a kernel that fails to load is unloaded, and loads at the next try", "[driver]") {
  const Kernel kernel = Template::from_source("__global__ void reluctant() {}").instantiate("reluctant");
  const std::size_t loads = mock::counts().loads;
  for (const char* function : {"cuLibraryLoadData", "cuLibraryGetKernel", "cuKernelSetAttribute"}) {
    mock::fail_next(function, CUDA_ERROR_INVALID_IMAGE);
    CHECK_FAILS(kernel.prepare(Device(0)), "CUDA_ERROR_INVALID_IMAGE", "the driver is for CUDA");
    CHECK(mock::counts().loads == loads);
  }
  mock::fail_next("cuKernelGetFunction", CUDA_ERROR_JIT_COMPILER_NOT_FOUND);
  CHECK_FAILS(kernel.prepare(Device(0)), "libnvidia-tileiras");
  kernel.prepare(Device(0));
  CHECK(mock::counts().loads == loads + 1);
}

TEST_CASE("a lack of memory has a status of its own", "[driver]") {
  const Stream stream{Device(0)};
  const MemoryPool small(Device(0), {.max_bytes = 1});
  CHECK(status_of([&] { return RawBuffer(stream, small, 4 << 20); }) == Status::out_of_memory);
  CHECK(status_of([&] { return RawBuffer(stream, SIZE_MAX, 8); }) == Status::out_of_memory);
  CHECK_FAILS(RawBuffer(stream, std::size_t{1} << 50), "1125899906842624 bytes on device 0");
}

TEST_CASE("a destructor survives a driver error", "[driver]") {
  mock::fail_next("cuEventDestroy", CUDA_ERROR_LAUNCH_FAILED);
  CHECK_NOTHROW(Event(Device(0)));
  CHECK(mock::context_depth() == 0);
}

TEST_CASE("buffers fill with values of every width, and refuse what does not fit", "[driver]") {
  const Stream stream{Device(0)};
  check_fill<std::uint8_t>(stream, 0xAB);
  check_fill<std::uint16_t>(stream, 0xABCD);
  check_fill(stream, 1.5F);
  check_fill(stream, 0.1);
  check_fill<std::int64_t>(stream, -1);

  Buffer<int> buffer(stream, 4);
  int on_host = 0;
  CHECK_FAILS(buffer.copy_from(std::vector{1, 2, 3}), "12 bytes", "16");
  CHECK_FAILS(buffer.view({2, 3}), "2x3", "needs 24 bytes");
  CHECK_FAILS(fill_bytes(stream, &on_host, 1, &on_host, 4), "host memory");
  CHECK_FAILS(fill_bytes(stream, buffer.data(), 1, &on_host, 3), "not 3");
  CHECK_FAILS(copy_bytes(stream, buffer.data(), nullptr, 4), "null source");
  CHECK(Buffer<int>(stream, 0).data() == nullptr);
}

TEST_CASE("a moved stream is destroyed once, and a borrowed one not at all", "[driver]") {
  const std::size_t before = mock::counts().streams;
  {
    Stream first{Device(0)};
    const Stream second = std::move(first);
    StreamRef(Device(0), second.handle()).synchronize();
    CHECK(mock::counts().streams == before + 1);
  }
  CHECK(mock::counts().streams == before);
}

TEST_CASE("streams, events and memory of two devices do not mix", "[driver]") {
  const Stream first{Device(0)};
  const Stream second{Device(1)};
  const Buffer<int> far(second, 1);
  CHECK_FAILS(StreamRef(Device(0), second.handle()), "of device 1, not of device 0");
  CHECK_FAILS(Event(Device(1)).record(first), "event of device 1", "stream of device 0");
  CHECK_FAILS(touch().launch(first, {.grid = {1}, .block = {1}}, far.view({1})), "argument 1 is on device 1");
}

TEST_CASE("only recorded events with timing have a time", "[driver]") {
  const Stream stream{Device(0)};
  Event start(Device(0)), end(Device(0)), untimed(Device(0), {.timing = false});
  start.record(stream);
  CHECK_FAILS(end.since(start), "never recorded");
  untimed.record(stream);
  CHECK_FAILS(untimed.since(start), "without timing");
  ::usleep(2000);
  end.record(stream);
  CHECK(end.since(start).count() >= 2);
}

TEST_CASE("a tensor map that breaks TMA's rules is an error", "[driver]") {
  const Stream stream{Device(0)};
  const RawBuffer memory(stream, 8192);
  const Current current(0);
  std::array<char, 128> map{};
  driver::TensorMapShape shape{.data = memory.data(),
                               .dtype = DType::bf16,
                               .rank = 2,
                               .extents = {64, 64},
                               .stride_bytes = {0, 128},
                               .box = {64, 64}};
  CHECK_NOTHROW(driver::encode_tensor_map(map.data(), shape));
  shape.stride_bytes[1] = 130;
  CHECK_FAILS(driver::encode_tensor_map(map.data(), shape), "to TMA", "CUDA_ERROR_INVALID_VALUE");
}

TEST_CASE("a child that is forked after the first use gets an error and does not hang", "[driver]") {
  const Stream stream{Device(0)};
  const pid_t child = ::fork();
  REQUIRE(child >= 0);
  if (child == 0) {
    ::alarm(20);
    ::_exit(test::contains(test::error_of([&] { stream.synchronize(); }), {"forked"}) ? 0 : 1);
  }
  int status = -1;
  ::waitpid(child, &status, 0);
  CHECK(status == 0);
  CHECK_NOTHROW(stream.synchronize());
}
