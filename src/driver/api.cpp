#include "driver/api.hpp"

#include <pthread.h>

#include <atomic>
#include <mutex>

#include "base/immortal.hpp"
#include "base/os/shared_library.hpp"
#include "tilemint/info.hpp"

namespace tilemint::driver {
namespace {

constexpr int oldest_version = 12040;
constexpr std::string_view after_fork =
    "CUDA cannot be used in a process that was forked after its parent had initialised it; fork before the first "
    "use, or start the child afresh";

std::atomic<bool> forked = false;

struct DriverLoader {
  std::mutex mutex;
  Api api;
};

std::string version_text(int version) { return fmt::format("{}.{}", version / 1000, version % 1000 / 10); }

std::string explain(const Api& api, CUresult result) {
  const char* name = nullptr;
  const char* meaning = nullptr;
  api.cuGetErrorName(result, &name);
  api.cuGetErrorString(result, &meaning);
  if (name == nullptr || meaning == nullptr) return fmt::format("driver error {}", static_cast<int>(result));
  return fmt::format("{} ({})", meaning, name);
}

SharedLibrary open_library() {
  try {
    return {"libcuda.so.1", Status::no_device};
  } catch (const Error& error) {
    fail(Status::no_device, "the NVIDIA driver is not installed ({}); kernels can be compiled here, but not run",
         error.what());
  }
}

void open(Api& api) {
  const SharedLibrary library = open_library();
  api.path = library.path();
#define TILEMINT_TEXT(name) #name
#define TILEMINT_REQUIRE(name) library.require(api.name, TILEMINT_TEXT(name));
  TILEMINT_REQUIRE(cuDriverGetVersion)
  if (api.cuDriverGetVersion(&api.version) == CUDA_SUCCESS && api.version < oldest_version) {
    fail(Status::no_device, "the NVIDIA driver supports CUDA {}, but {} is needed; install driver 550 or newer",
         version_text(api.version), version_text(oldest_version));
  }
  TILEMINT_DRIVER_FUNCTIONS(TILEMINT_REQUIRE)
#undef TILEMINT_REQUIRE
#undef TILEMINT_TEXT
  library.require(api.elapsed_time, "cuEventElapsedTime");
  if (api.version >= 12050) library.look_up(api.cuGreenCtxStreamCreate, "cuGreenCtxStreamCreate");
  if (api.version >= 12050) library.look_up(api.cuStreamGetCtx_v2, "cuStreamGetCtx_v2");
  if (api.version >= 12080) library.look_up(api.first_copy_batch, "cuMemcpyBatchAsync");
  if (api.version >= 13000) library.look_up(api.copy_batch, "cuMemcpyBatchAsync_v2");
  if (api.version >= 13020) library.look_up(api.copy_with_attributes, "cuMemcpyWithAttributesAsync");

  CUresult result = api.cuInit(0);
  if (result == CUDA_SUCCESS) result = api.cuDeviceGetCount(&api.device_count);
  if (result == CUDA_ERROR_NOT_INITIALIZED) fail(Status::no_device, "{}: {}", explain(api, result), after_fork);
  if (result != CUDA_SUCCESS) fail(Status::no_device, "the NVIDIA driver cannot start: {}", explain(api, result));
  ::pthread_atfork(nullptr, nullptr, [] {
    forked = true;
    open_api = nullptr;
  });
}

}  // namespace

const Api& open_driver() {
  if (forked) fail(Status::no_device, "{}", after_fork);
  auto& loader = immortal<DriverLoader>();
  const std::lock_guard lock(loader.mutex);
  if (open_api.load() == nullptr) open(loader.api);
  open_api = &loader.api;
  return loader.api;
}

void fail_in_driver(CUresult result, std::string_view action) {
  fail(result == CUDA_ERROR_OUT_OF_MEMORY ? Status::out_of_memory : Status::driver_error, "cannot {}: {}", action,
       explain(api(), result));
}

}  // namespace tilemint::driver

tilemint::Component tilemint::driver_info() {
  try {
    return {driver::version_text(driver::api().version), driver::api().path, ""};
  } catch (const Error& error) {
    return {"", "", error.what()};
  }
}
