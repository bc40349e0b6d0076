#include "driver/context.hpp"

#include <algorithm>
#include <map>
#include <mutex>

#include "base/immortal.hpp"
#include "base/once_table.hpp"

namespace tilemint::driver {
namespace {

/// The driver says what fits only of a kernel, though the answer is the same for all. So it is asked about an empty
/// one. Where it cannot load PTX, what remains is its promise of room for pairs.
int max_cluster_size_in_current_context() {
  constexpr int promised = 2;
  static auto* const empty = [] {
    constexpr const char* ptx = ".version 8.0\n.target sm_90\n.address_size 64\n.visible .entry empty() { ret; }";
    CUlibrary library = nullptr;
    CUkernel kernel = nullptr;
    if (api().cuLibraryLoadData(&library, ptx, nullptr, nullptr, 0, nullptr, nullptr, 0) == CUDA_SUCCESS)
      api().cuLibraryGetKernel(&kernel, library, "empty");
    return kernel;
  }();
  CUfunction function = nullptr;
  if (empty == nullptr || api().cuKernelGetFunction(&function, empty) != CUDA_SUCCESS) return promised;
  CUlaunchConfig launch{};
  launch.gridDimX = 840;  // a multiple of every size up to 8
  launch.gridDimY = launch.gridDimZ = launch.blockDimX = launch.blockDimY = launch.blockDimZ = 1;
  int widest = 0;
  return api().cuOccupancyMaxPotentialClusterSize(&widest, function, &launch) == CUDA_SUCCESS ? widest : promised;
}

Target describe_context(Device device, CUcontext context) {
  const ContextGuard guard(context);
  const RelaxedCapture relaxed;
  CUdevice owner = 0;
  check(api().cuCtxGetDevice(&owner), "find the context's device");
  if (owner != handle_of(device)) refuse("the stream is of device {}, not of device {}", owner, device.index());
  Target target = device.target();
  CUdevResource resource{};
  if (api().cuCtxGetDevResource(context, &resource, CU_DEV_RESOURCE_TYPE_SM) == CUDA_SUCCESS)
    target.sm_count = static_cast<int>(resource.sm.smCount);
  if (target.capability >= 90 && target != device.target())
    target.cluster_blocks = std::min(target.cluster_blocks, max_cluster_size_in_current_context());
  return target;
}

/// A destroyed context refuses calls, but the handle of a green one dangles. Its streams refuse them, so each green one
/// gets a stream to probe in its place.
struct ContextProbes {
  struct Probe {
    unsigned long long context_id = 0;
    CUstream stream = nullptr;
  };

  std::mutex mutex;
  std::map<CUcontext, Probe> by_context;
};

/// Null unless the calling thread has one there.
CUcontext current_context_on(Device device) {
  CUcontext current = nullptr;
  CUdevice owner = 0;
  check(api().cuCtxGetCurrent(&current), "read the current context");
  const bool serves = current != nullptr && api().cuCtxGetDevice(&owner) == CUDA_SUCCESS && owner == handle_of(device);
  return serves ? current : nullptr;
}

}  // namespace

CUcontext current_context(Device device) {
  CUcontext current = current_context_on(device);
  return current != nullptr ? current : primary_context(device);
}

CUcontext watch_current_context(Device device) {
  CUcontext context = current_context(device);
  if (context == primary_context(device)) return context;
  ContextProbes::Probe fresh;
  check(api().cuCtxGetId(context, &fresh.context_id), "identify the current context");
  auto& probes = immortal<ContextProbes>();
  const std::lock_guard lock(probes.mutex);
  ContextProbes::Probe& known = probes.by_context[context];
  if (known.context_id == fresh.context_id) return context;
  const RelaxedCapture relaxed;
  if (parent_context_of(nullptr) != context)
    check(api().cuStreamCreate(&fresh.stream, CU_STREAM_NON_BLOCKING), "create a stream");
  known = fresh;
  return context;
}

bool still_exists(CUcontext watched) {
  auto& probes = immortal<ContextProbes>();
  const std::lock_guard lock(probes.mutex);
  const auto found = probes.by_context.find(watched);
  if (found == probes.by_context.end()) return true;
  const RelaxedCapture relaxed;
  unsigned long long id = 0;
  CUstream probe = found->second.stream;
  return (probe != nullptr ? api().cuStreamSynchronize(probe) : api().cuCtxGetId(watched, &id)) == CUDA_SUCCESS;
}

CUcontext context_of(CUstream stream) {
  constexpr std::string_view action = "find the stream's context";
  CUcontext context = nullptr;
  const CUresult result = api().cuStreamGetCtx(stream, &context);
  if (result == CUDA_ERROR_NOT_SUPPORTED && api().cuStreamGetCtx_v2 != nullptr) {  // a green one, before CUDA 13.0
    CUgreenCtx green = nullptr;
    check(api().cuStreamGetCtx_v2(stream, &context, &green), action);
    check(api().cuCtxFromGreenCtx(&context, green), action);
  } else {
    check(result, action);
  }
  return context;
}

CUcontext parent_context_of(CUstream stream) {
  if (api().cuStreamGetCtx_v2 == nullptr) return context_of(stream);
  CUcontext context = nullptr;
  CUgreenCtx green = nullptr;
  check(api().cuStreamGetCtx_v2(stream, &context, &green), "find the stream's context");
  return context;
}

const Target& target_of(Device device, CUcontext context) {
  // A new context may get the address of a destroyed one, but never its id.
  using Key = std::pair<unsigned long long, int>;
  Key key{0, device.index()};
  check(api().cuCtxGetId(context, &key.first), "identify the stream's context");
  thread_local std::pair<Key, const Target*> last{};
  if (last.second == nullptr || last.first != key)
    last = {key, &immortal<OnceTable<Key, Target>>().get(key, [&] { return describe_context(device, context); })};
  return *last.second;
}

ContextGuard::ContextGuard(CUcontext context) {
  CUcontext current = nullptr;
  check(api_.cuCtxGetCurrent(&current), "read the current context");
  if (current != context) push(context);
}

ContextGuard::ContextGuard(Device device) {
  if (current_context_on(device) == nullptr) push(primary_context(device));
}

void ContextGuard::push(CUcontext context) {
  check(api_.cuCtxPushCurrent(context), "make the device's context current");
  pushed_ = true;
}

ContextGuard::~ContextGuard() {
  CUcontext popped = nullptr;
  if (pushed_) api_.cuCtxPopCurrent(&popped);
}

}  // namespace tilemint::driver
