#include "tilemint/partition.hpp"

#include <map>
#include <mutex>
#include <tuple>

#include "base/immortal.hpp"
#include "driver/context.hpp"

namespace tilemint {
namespace {

using driver::api;
using driver::check;

/// Destroying a green context gives back none of its memory, 4 MiB on the device with driver 580. So each is made once
/// and kept: a split always picks the same multiprocessors.
class GreenContexts {
 public:
  using Pair = std::pair<CUgreenCtx, CUgreenCtx>;

  Pair of(Device device, CUgreenCtx whole, const CUdevResource& part, const CUdevResource& rest) {
    const std::lock_guard lock(mutex_);
    Pair& made = by_split_[{device.index(), whole, part.sm.smCount}];
    if (made.first == nullptr) made.first = create(device, part);
    if (made.second == nullptr) made.second = create(device, rest);
    return made;
  }

 private:
  static CUgreenCtx create(Device device, CUdevResource resource) {
    constexpr std::string_view action = "create a partition";
    CUdevResourceDesc description = nullptr;
    CUgreenCtx handle = nullptr;
    check(api().cuDevResourceGenerateDesc(&description, &resource, 1), action);
    check(api().cuGreenCtxCreate(&handle, description, driver::handle_of(device), CU_GREEN_CTX_DEFAULT_STREAM), action);
    return handle;
  }

  std::mutex mutex_;
  std::map<std::tuple<int, CUgreenCtx, unsigned>, Pair> by_split_;
};

}  // namespace

std::pair<Partition, Partition> Partition::split(Device device, int sm_count) {
  return split(Partition(device, nullptr, 0), sm_count);
}

std::pair<Partition, Partition> Partition::split(const Partition& whole, int sm_count) {
  if (api().cuGreenCtxStreamCreate == nullptr)
    fail(Status::no_device, "partitions need a driver for CUDA 12.5; install driver 555 or newer");
  const Device device = whole.device_;
  const driver::ContextGuard guard(driver::primary_context(device));
  const driver::RelaxedCapture relaxed;
  CUdevResource all{};
  check(whole.handle_ != nullptr
            ? api().cuGreenCtxGetDevResource(whole.handle_, &all, CU_DEV_RESOURCE_TYPE_SM)
            : api().cuDeviceGetDevResource(driver::handle_of(device), &all, CU_DEV_RESOURCE_TYPE_SM),
        "count the multiprocessors");
  CUdevResource part{};
  CUdevResource rest{};
  unsigned parts = 1;
  CUresult result = CUDA_ERROR_INVALID_RESOURCE_CONFIGURATION;
  if (sm_count >= 1 && static_cast<unsigned>(sm_count) < all.sm.smCount)
    result = api().cuDevSmResourceSplitByCount(&part, &parts, &all, &rest, 0, static_cast<unsigned>(sm_count));
  if (result != CUDA_ERROR_INVALID_RESOURCE_CONFIGURATION) check(result, "split the multiprocessors");
  if (result != CUDA_SUCCESS || parts == 0 || rest.sm.smCount == 0) {
    refuse(
        "{} multiprocessors cannot be split off from {}: a part has at least 1, is rounded up to whole groups, and "
        "must leave some",
        sm_count, all.sm.smCount);
  }
  const auto [first, second] = immortal<GreenContexts>().of(device, whole.handle_, part, rest);
  return {Partition(device, first, static_cast<int>(part.sm.smCount)),
          Partition(device, second, static_cast<int>(rest.sm.smCount))};
}

}  // namespace tilemint
