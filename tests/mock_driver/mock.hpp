// Controls the mock of libcuda.so.1: two sm_90 devices whose memory is the host's, and whose kernels never run,
// but for the one that sets a graph's conditions.
#pragma once

#include <cuda.h>

#include <array>
#include <cstddef>
#include <functional>
#include <string>
#include <string_view>
#include <vector>

namespace mock {

struct Launch {
  std::string_view symbol;
  int device = -1;
  CUcontext context = nullptr;
  CUstream stream = nullptr;
  std::array<unsigned, 3> grid{};
  std::array<unsigned, 3> block{};
  unsigned shared_bytes = 0;
  unsigned cluster = 1;
  bool is_cooperative = false;
  bool is_dependent = false;
};

/// All but the first count what is alive. Graphs include executables.
struct Counts {
  std::size_t launches = 0;
  std::size_t loads = 0;
  std::size_t allocations = 0;
  std::size_t streams = 0;
  std::size_t events = 0;
  std::size_t pools = 0;
  std::size_t partitions = 0;
  std::size_t graphs = 0;

  bool operator==(const Counts&) const = default;
};

Counts counts();
Launch last_launch();
/// The symbol of the function that made it.
std::string_view last_copy();

/// The version of CUDA that it claims: MOCK_DRIVER_VERSION, or else 13020.
int version();

/// Shows the next launch's parameters, which are valid only during that launch.
void inspect_next_launch(std::function<void(void** parameters)> inspect);

/// The symbol, grid and parameters' bytes of each launch that `calls` makes.
std::vector<std::string> launches_of(const std::function<void()>& calls);

/// The next call of this function, named without a version, returns `result` and does nothing else.
void fail_next(std::string_view function, CUresult result);

/// The contexts on this thread's stack.
std::size_t context_depth();

}  // namespace mock
