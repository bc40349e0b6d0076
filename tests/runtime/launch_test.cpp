#include <barrier>
#include <cstring>

#include "mock_driver/mock.hpp"
#include "support/catch.hpp"
#include "support/parallel.hpp"
#include "support/sandbox.hpp"
#include "tilemint/tilemint.hpp"

namespace {

using namespace tilemint;

struct Pair {
  int first;
  double second;
};

constexpr LaunchOptions one_thread{.grid = {1}, .block = {1}};

Kernel plain() {
  return Template::from_source(R"(
    struct Pair { int first; double second; };
    __global__ void plain(float* x, short count, float scale, Pair pair) { x[count] = scale * pair.second; })")
      .instantiate("plain");
}

Kernel vector_add() {
  return Template::from_file("examples/kernels/vector_add.cuh").instantiate("vector_add<f32, 256>");
}

template <class T>
T read(const void* parameter) {
  T value;
  std::memcpy(&value, parameter, sizeof value);
  return value;
}

}  // namespace

TEST_CASE("a plain kernel gets its grid, and each argument as the parameter's type", "[runtime]") {
  const Stream stream{Device(0)};
  const Buffer<float> x(stream, 8);
  const Pair pair{3, 4.5};
  bool arrived = false;
  mock::inspect_next_launch([&](void** parameters) {
    arrived = read<float*>(parameters[0]) == x.data() && read<short>(parameters[1]) == -32768 &&
              read<float>(parameters[2]) == 2 && read<Pair>(parameters[3]).second == 4.5;
  });
  plain().launch(stream, {.grid = {2, 3, 4}, .block = {32, 2}, .shared_bytes = 100'000}, x.view({8}), -32768, 2,
                 Bytes{&pair, sizeof pair});
  CHECK(arrived);
  const mock::Launch launch = mock::last_launch();
  CHECK(launch.stream == stream.handle());
  CHECK(launch.grid == std::array{2U, 3U, 4U});
  CHECK(launch.block == std::array{32U, 2U, 1U});
  CHECK(launch.shared_bytes == 100'000);
}

TEST_CASE("a plain kernel's launch is refused unless its arguments and shape fit", "[runtime]") {
  const Stream stream{Device(0)};
  const Buffer<float> memory(stream, 8);
  const Tensor x = memory.view({8});
  const Pair pair{};
  const Bytes bytes{&pair, sizeof pair};
  const Kernel kernel = plain();
  const std::size_t launches = mock::counts().launches;
  CHECK_FAILS(kernel.launch(stream, x, 1, 1, bytes), "needs a grid and a block");
  CHECK_FAILS(kernel.launch(stream, one_thread, x, 32768, 1, bytes), "argument 2", "fits i16", "32768");
  CHECK_FAILS(kernel.launch(stream, one_thread, x, 1.5, 1, bytes), "argument 2", "the float 1.5");
  CHECK_FAILS(kernel.launch(stream, one_thread, x, 1, x, bytes), "argument 3", "a tensor of 8 f32");
  CHECK_FAILS(kernel.launch(stream, one_thread, x, 1, 1, Bytes{&pair, 4}), "16 bytes", "4 raw bytes");
  CHECK_FAILS(kernel.launch(stream, {.grid = {1}, .block = {1}, .shared_bytes = 1 << 20}, x, 1, 1, bytes), "1048576");
  CHECK_FAILS(kernel.launch(stream, {.grid = {1}, .block = {2048}}, x, 1, 1, bytes),
              "2048x1x1 has more than the 1024 threads");
  CHECK(mock::counts().launches == launches);
}

TEST_CASE("a plain kernel takes addresses, null pointers and launch attributes, and has variables", "[runtime]") {
  const Stream stream{Device(0)};
  const Buffer<float> memory(stream, 8);
  const Tensor transposed = memory.view({2, 4}).transposed();
  const Kernel kernel =
      Template::from_source("__constant__ int step[2];\n__global__ void k(float* x, const float*) { *x = *step; }")
          .instantiate("k");
  CHECK_FAILS(kernel.launch(stream, one_thread, transposed, nullptr), "argument 1 is not contiguous");
  std::array<const float*, 2> seen{};
  mock::inspect_next_launch([&](void** given) { seen = {read<float*>(given[0]), read<float*>(given[1])}; });
  const auto grid = static_cast<unsigned>(kernel.occupancy(stream, {.block = {512}}).resident_blocks);
  kernel.launch(stream, {.grid = {grid}, .block = {512}, .cluster = {2}, .cooperative = true}, Address{transposed},
                nullptr);
  CHECK(seen == std::array<const float*, 2>{memory.data(), nullptr});
  CHECK((mock::last_launch().is_cooperative && mock::last_launch().cluster == 2 && grid == 4 * 132));

  const std::array steps{3, 4};
  int first = 0;
  kernel.set_variable(stream, "step", steps.data(), sizeof steps);
  kernel.get_variable(stream, "step", &first, sizeof first);
  CHECK((first == 3 && kernel.variable(stream, "::step").bytes == sizeof steps));
}

TEST_CASE("a tile kernel chooses its own launch, unless given a number of blocks", "[runtime]") {
  const Stream stream{Device(0)};
  const Buffer<float> memory(stream, 256'000);
  const Tensor x = memory.view({256'000});
  vector_add().launch(stream, x, x, x);
  CHECK_CONTAINS(mock::last_launch().symbol, "vector_add", "256");
  CHECK(mock::last_launch().grid[0] >= 132);
  vector_add().launch(stream, {.grid = {7}}, x, x, x);
  CHECK(mock::last_launch().grid[0] == 7);
}

TEST_CASE("a tile kernel's launch is refused for a wrong count, type, rank or place", "[runtime]") {
  const Stream stream{Device(0)};
  const RawBuffer memory(stream, 256);
  const Tensor x = memory.view(DType::f32, {16});
  const std::array<float, 16> on_host{};
  const Tensor askew(static_cast<char*>(memory.data()) + 1, DType::f32, {16});
  const Kernel kernel = vector_add();
  const std::size_t launches = mock::counts().launches;
  CHECK_FAILS(kernel.launch(stream, x, x), "takes 3 arguments", "given 2");
  CHECK_FAILS(kernel.launch(stream, x, memory.view(DType::bf16, {16}), x), "argument 2", "of f32", "16 bf16");
  CHECK_FAILS(kernel.launch(stream, x, x, memory.view(DType::f32, {4, 4})), "argument 3", "1 dimension", "4x4");
  CHECK_FAILS(kernel.launch(stream, 1, x, x), "argument 1", "the integer 1");
  CHECK_FAILS(kernel.launch(stream, x, Tensor(on_host.data(), {16}), x), "argument 2 is in host memory");
  CHECK_FAILS(kernel.launch(stream, x, x, Tensor(nullptr, DType::f32, {16})), "argument 3 is a null pointer");
  CHECK_FAILS(kernel.launch(stream, askew, x, x), "argument 1", "not aligned");
  CHECK_FAILS(kernel.launch(stream, one_thread, x, x, x), "chooses its own block");
  CHECK_FAILS(kernel.launch(stream, {.split = 9}, x, x, x), "split of 9");
  CHECK(mock::counts().launches == launches);
}

TEST_CASE("many threads that make a first call compile once, and load once on each device", "[runtime]") {
  constexpr unsigned threads = 16;
  const test::Log log("info");
  const mock::Counts before = mock::counts();
  std::barrier together(threads);
  test::in_parallel(
      threads,
      [&](std::size_t number) {
        together.arrive_and_wait();
        const Stream stream{Device(static_cast<int>(number % 2))};
        Template::from_source("__global__ void crowded(int) {}").instantiate("crowded").launch(stream, one_thread, 1);
      },
      threads);
  CHECK(log.count("compiled crowded") == 1);
  CHECK(mock::counts().loads == before.loads + 2);
  CHECK(mock::counts().launches == before.launches + threads);
}

TEST_CASE("the lowering and debug settings reach a kernel that is already loaded", "[runtime]") {
  const Stream stream{Device(0)};
  const Kernel kernel = Template::from_source("__global__ void varied(int) {}").instantiate("varied");
  kernel.prepare(Device(0));
  const std::size_t loads = mock::counts().loads;
  for (const auto& [name, value] : {std::pair{"lowering", "portable"}, std::pair{"debug", "on"}}) {
    const test::Setting setting(name, value);
    kernel.launch(stream, one_thread, 1);
  }
  kernel.launch(stream, one_thread, 1);
  CHECK(mock::counts().loads == loads + 2);
}
