// The host program's own contexts: green ones, and those from cuCtxCreate.
#include "driver/context.hpp"

#include <optional>

#include "support/catch.hpp"
#include "support/gpu.hpp"
#include "support/operations.hpp"
#include "support/raw_driver.hpp"

#ifndef TEST_ON_GPU
#include "mock_driver/mock.hpp"
#endif

using namespace test;
using namespace tilemint;

namespace {

CUcontext green_context(unsigned sm_count, unsigned flags = 0) {
  CUdevResource all{};
  CUdevResource part{};
  unsigned parts = 1;
  CUdevResourceDesc description = nullptr;
  CUgreenCtx green = nullptr;
  CUcontext context = nullptr;
  DRIVER(cuDeviceGetDevResource)(0, &all, CU_DEV_RESOURCE_TYPE_SM);
  DRIVER(cuDevSmResourceSplitByCount)(&part, &parts, &all, nullptr, flags, sm_count);
  DRIVER(cuDevResourceGenerateDesc)(&description, &part, 1);
  DRIVER(cuGreenCtxCreate)(&green, description, 0, CU_GREEN_CTX_DEFAULT_STREAM);
  DRIVER(cuCtxFromGreenCtx)(&context, green);
  return context;
}

CUcontext created_context() {
  CUcontext context = nullptr;
#if CUDA_VERSION >= 13000
  DRIVER(cuCtxCreate)(&context, nullptr, 0, 0);
#else
  DRIVER(cuCtxCreate)(&context, 0, 0);
#endif
  DRIVER(cuCtxPopCurrent)(&context);
  return context;
}

/// The first is green, with 16 multiprocessors.
CUcontext host_context(int number) {
  static const std::array contexts{(stream(), green_context(16)), created_context()};
  return contexts.at(static_cast<std::size_t>(number));
}

CUstream stream_in(CUcontext context) {
  const driver::ContextGuard guard(context);
  CUstream made = nullptr;
  DRIVER(cuStreamCreate)(&made, CU_STREAM_NON_BLOCKING);
  return made;
}

/// Keeps a stream of the current context busy for some milliseconds.
void delay(CUstream on) {
  constexpr std::size_t words = kernels_run ? 1 << 28 : 1;
  static const auto* const junk = new Buffer<unsigned>(stream(), words);
  stream().synchronize();
  for (unsigned i = 0; i < 20; ++i) DRIVER(cuMemsetD32Async)(driver::address_of(junk->data()), i, words, on);
}

}  // namespace

TEST_CASE("a special stream handle means the context that is current at each call", "[contexts]") {
  const int number = GENERATE(0, 1);
  CUstream handle = GENERATE(CUstream{nullptr}, CU_STREAM_LEGACY, CU_STREAM_PER_THREAD);
  if (number == 0 && handle == CU_STREAM_PER_THREAD) return;  // a green context has none
  const StreamRef special(stream().device(), handle);
  const Buffer<std::int32_t> x(stream(), std::vector{0}), y(stream(), std::vector{0});
  const Expression plus_one("a + 1", {"a"});
  map(stream(), plus_one, {x.view({1})}, y.view({1}));
  {
    const driver::ContextGuard guard(host_context(number));
    CHECK(special.target().sm_count == (number == 0 ? 16 : stream().target().sm_count));
    delay(handle);
    DRIVER(cuMemsetD32Async)(driver::address_of(x.data()), 41, 1, handle);
    map(special, plus_one, {x.view({1})}, y.view({1}));
    std::int32_t result = 0;
    DRIVER(cuMemcpyAsync)(driver::address_of(&result), driver::address_of(y.data()), sizeof result, handle);
    special.synchronize();
#ifdef TEST_ON_GPU
    CHECK(result == 42);
#else
    CHECK(mock::last_launch().context == host_context(number));
#endif
  }
  CHECK(special.target() == stream().target());
}

TEST_CASE("every operation runs on the streams of the host program's contexts, whichever is current", "[contexts]") {
  static const auto* const operations = new Operations(stream().device());
  CUcontext owner = host_context(GENERATE(0, 1));
  const int current = GENERATE(0, 1, 2);
  const driver::ContextGuard guard(current < 2 ? host_context(current) : driver::primary_context(stream().device()));
  const StreamRef made(stream().device(), stream_in(owner));
  for (const Operations::Call& call : operations->calls()) {
    CAPTURE(call.name, current);
    const auto result_on = [&](StreamRef on) {
      call.queue(on);
      on.synchronize();
      return operations->take_result(call);
    };
    const auto wanted = result_on(made);
    CHECK((!kernels_run || wanted != std::vector<unsigned char>(wanted.size())));
    Executable(capture(made, [&] { call.queue(made); })).launch(made);
    made.synchronize();
    CHECK(operations->take_result(call) == wanted);
    // Another count of multiprocessors may mean another plan, and other last bits.
    if (made.target() == stream().target()) CHECK(result_on(stream()) == wanted);
  }
  DRIVER(cuStreamDestroy)(made.handle());
}

TEST_CASE("streams of different contexts wait for one another, and share events", "[contexts]") {
  CUcontext context = host_context(GENERATE(0, 1));
  const StreamRef theirs(stream().device(), stream_in(context));
  Buffer<std::int32_t> cell(stream(), std::vector{0});
  Event start(stream().device()), end(stream().device());
  start.record(theirs);
  {
    const driver::ContextGuard guard(context);
    delay(theirs.handle());
    DRIVER(cuMemsetD32Async)(driver::address_of(cell.data()), 7, 1, theirs.handle());
  }
  end.record(theirs);
  stream().wait(theirs);
  CHECK(cell.to_host() == std::vector{7});
  CHECK(end.since(start).count() > 0);
  theirs.wait(stream());
  end.record(stream());
  if (context == host_context(1)) CHECK_FAILS(end.since(start), "different contexts");
}

TEST_CASE("plans have only the clusters that the driver finds room for", "[contexts]") {
  if (stream().target().capability < 90) return;
  const StreamRef scattered(stream().device(),
                            stream_in(green_context(66, CU_DEV_SM_RESOURCE_SPLIT_IGNORE_SM_COSCHEDULING)));
  CAPTURE(scattered.target().cluster_blocks);
  const RawBuffer memory(scattered, 16 << 20);
  const Tensor rows = memory.view(DType::bf16, {8, 131072}), matrix = memory.view(DType::bf16, {288, 16384});
  const Graph graph = capture(scattered, [&] {
    softmax(scattered, rows, rows);
    gemm(scattered, matrix.slice(0, 0, 16), matrix.slice(0, 16, 272).transposed(),
         matrix.slice(0, 272, 288).slice(1, 0, 256));
  });
  for (const Node& node : graph.nodes()) CHECK(static_cast<int>(node.cluster) <= scattered.target().cluster_blocks);
  Executable(graph).launch(scattered);
  scattered.synchronize();
#ifdef TEST_ON_GPU
  CHECK(Problem::parse("softmax rows=8 cols=131072 dtype=bf16").at(0).run(scattered).passed);
#else
  CHECK(scattered.target().cluster_blocks == 6);
#endif
}

#ifdef TEST_ON_GPU
TEST_CASE("problems run and are tuned in the host program's contexts", "[contexts]") {
  CUcontext context = host_context(GENERATE(0, 1));
  const driver::ContextGuard guard(context);
  const StreamRef on(stream().device(), GENERATE(false, true) ? stream_in(context) : nullptr);
  for (const Problem& problem : Problem::parse("gemm m=255 n=257 k=1023 dtype=bf16\nscan cols=1000000 dtype=f32"))
    CHECK(problem.run(on).passed);
  const Tuning tuning = tune(on, Problem::parse("softmax rows=77 cols=768 dtype=f16").at(0), {.seconds = 0.2});
  CHECK(tuning.default_us > 0);
  CHECK(tuning.rejected == 0);
}

TEST_CASE("a buffer on a special stream is freed after its first context's work, or once that is gone", "[contexts]") {
  const StreamRef legacy(stream().device(), nullptr);
  const PoolRef pool = PoolRef::of_library(stream().device());
  CUcontext context = GENERATE(false, true) ? created_context() : green_context(8);
  delay(stream().handle());
  stream().synchronize();
  const std::size_t before = pool.usage().used_bytes;
  std::optional<Buffer<int>> early, late;
  std::optional<Event> event;
  {
    const driver::ContextGuard guard(context);
    early.emplace(legacy, 1 << 20);
    late.emplace(legacy, 1 << 20);
    delay(nullptr);
    event.emplace(legacy.device()).record(legacy);
  }
  early.reset();
  legacy.synchronize();
  CUgreenCtx green = nullptr;
  {
    const driver::ContextGuard guard(context);
    DRIVER(cuStreamQuery)(nullptr);
    DRIVER(cuStreamGetGreenCtx)(nullptr, &green);
  }
  green != nullptr ? DRIVER(cuGreenCtxDestroy)(green) : DRIVER(cuCtxDestroy)(context);
  late.reset();
  event.reset();
  legacy.synchronize();
  CHECK(pool.usage().used_bytes == before);
}
#endif
