#include <algorithm>
#include <array>
#include <atomic>
#include <mutex>
#include <optional>

#include "base/immortal.hpp"
#include "driver/capture.hpp"
#include "driver/device_fault.hpp"
#include "driver/pre_capture_work.hpp"
#include "tilemint/pool.hpp"
#include "tilemint/stream.hpp"

namespace tilemint {
namespace {

using driver::api;
using driver::check;

struct DeviceState {
  std::mutex mutex;
  std::atomic<bool> known = false;
  CUdevice handle = 0;
  std::string name;
  Target target;
  std::size_t memory_bytes = 0;
  std::atomic<CUcontext> context = nullptr;
  std::atomic<CUmemoryPool> pool = nullptr;
  std::atomic<CUstream> side_stream = nullptr;
  std::optional<MemoryPool> owned_pool;
  std::optional<Stream> owned_stream;
};

DeviceState& state_of(int index) { return immortal<std::array<DeviceState, driver::max_devices>>()[index]; }

void describe(DeviceState& state, int index) {
  constexpr std::string_view action = "read the device's properties";
  check(api().cuDeviceGet(&state.handle, index), action);
  const auto attribute = [&](CUdevice_attribute which) {
    int value = 0;
    check(api().cuDeviceGetAttribute(&value, which, state.handle), action);
    return value;
  };
  std::array<char, 256> name{};
  check(api().cuDeviceGetName(name.data(), name.size() - 1, state.handle), action);
  check(api().cuDeviceTotalMem(&state.memory_bytes, state.handle), action);
  state.name = name.data();
  state.target = {.capability = 10 * attribute(CU_DEVICE_ATTRIBUTE_COMPUTE_CAPABILITY_MAJOR) +
                                attribute(CU_DEVICE_ATTRIBUTE_COMPUTE_CAPABILITY_MINOR),
                  .sm_count = attribute(CU_DEVICE_ATTRIBUTE_MULTIPROCESSOR_COUNT),
                  .shared_bytes = attribute(CU_DEVICE_ATTRIBUTE_MAX_SHARED_MEMORY_PER_BLOCK_OPTIN)};
}

template <class T, class Make>
T once(DeviceState& state, std::atomic<T>& value, Make make) {
  if (const T known = value.load(std::memory_order_acquire)) return known;
  const std::lock_guard lock(state.mutex);
  if (!value.load()) value = make();
  return value.load();
}

}  // namespace

Device::Device(int index) : index_(index) {
  const int count = std::min(api().device_count, driver::max_devices);
  if (index < 0 || index >= count) {
    fail(count == 0 ? Status::no_device : Status::invalid_argument, "there is no device {}: the driver shows {}", index,
         count);
  }
  DeviceState& state = state_of(index);
  once(state, state.known, [&] {
    describe(state, index);
    return true;
  });
}

int Device::count() {
  try {
    return std::min(api().device_count, driver::max_devices);
  } catch (const Error&) {
    return 0;
  }
}

const std::string& Device::name() const { return state_of(index_).name; }
const Target& Device::target() const { return state_of(index_).target; }
std::size_t Device::memory_bytes() const { return state_of(index_).memory_bytes; }

void Device::synchronize() const {
  if (driver::has_capture_session_on(*this))
    refuse("the host cannot wait for a device while a stream of it is being captured");
  const driver::CallScope call(*this, driver::CallScope::waits);
  const auto wait_for = [](CUcontext context) {
    const driver::ContextGuard guard(context);
    const auto awaited = driver::PreCaptureWork::unmarked_in(context);
    check(api().cuCtxSynchronize(), "wait for the device");
    for (const auto& work : awaited) work->set_done();
  };
  wait_for(driver::primary_context(*this));  // and so its green contexts
  if (CUcontext own = driver::parent_context_of(nullptr); own != driver::primary_context(*this)) wait_for(own);
  call.raise_fault();
}

namespace driver {

CUdevice handle_of(Device device) { return state_of(device.index()).handle; }

CUcontext primary_context(Device device) {
  DeviceState& state = state_of(device.index());
  return once(state, state.context, [&] {
    CUcontext context = nullptr;
    check(api().cuDevicePrimaryCtxRetain(&context, state.handle), "open the device's primary context");
    return context;
  });
}

// Making these needs the context, which takes the same lock when it is first opened.

CUmemoryPool memory_pool(Device device) {
  DeviceState& state = state_of(device.index());
  primary_context(device);
  return once(state, state.pool, [&] { return state.owned_pool.emplace(device).handle(); });
}

CUstream side_stream(Device device) {
  DeviceState& state = state_of(device.index());
  primary_context(device);
  return once(state, state.side_stream, [&] { return state.owned_stream.emplace(device).handle(); });
}

}  // namespace driver
}  // namespace tilemint
