#include "tilemint/pool.hpp"

#include <mutex>
#include <utility>
#include <vector>

#include "base/immortal.hpp"
#include "base/integers.hpp"
#include "driver/capture.hpp"

namespace tilemint {
namespace {

using driver::api;
using driver::check;

// CUDA 13.2 added these attributes, so older headers have no names for them.
constexpr int describes_pools_from = 13020;
constexpr int location_id_attribute = 11;
constexpr int max_size_attribute = 13;

template <class T>
T read(CUmemoryPool pool, int attribute) {
  T value{};
  check(api().cuMemPoolGetAttribute(pool, static_cast<CUmemPool_attribute>(attribute), &value),
        "read a memory pool's attributes");
  return value;
}

template <class T>
void write(CUmemoryPool pool, CUmemPool_attribute attribute, T value) {
  check(api().cuMemPoolSetAttribute(pool, attribute, &value), "set up a memory pool");
}

/// Driver 580 crashes in a later synchronisation if a pool is destroyed before its memory is free. So a pool whose
/// owner is gone waits here until it is empty.
class RetiredPools {
 public:
  void add(CUmemoryPool pool) {
    cuuint64_t nothing = 0;
    api().cuMemPoolSetAttribute(pool, CU_MEMPOOL_ATTR_RELEASE_THRESHOLD, &nothing);
    const std::lock_guard lock(mutex_);
    pools_.push_back(pool);
  }

  void destroy_empty() {
    const std::lock_guard lock(mutex_);
    std::erase_if(pools_, [](CUmemoryPool pool) {
      cuuint64_t reserved = 0;
      api().cuMemPoolTrimTo(pool, 0);
      api().cuMemPoolGetAttribute(pool, CU_MEMPOOL_ATTR_RESERVED_MEM_CURRENT, &reserved);
      if (reserved == 0) api().cuMemPoolDestroy(pool);
      return reserved == 0;
    });
  }

 private:
  std::mutex mutex_;
  std::vector<CUmemoryPool> pools_;
};

}  // namespace

PoolRef::PoolRef(Device device, CUmemPoolHandle_st* handle) : device_(device), handle_(handle) {
  if (handle == nullptr) refuse("the memory pool is null");
  if (api().version < describes_pools_from) return;
  const driver::RelaxedCapture relaxed;
  if (const int owner = read<int>(handle, location_id_attribute); owner != device.index())
    refuse("the memory pool is of device {}, not of device {}", owner, device.index());
  max_bytes_ = read<cuuint64_t>(handle, max_size_attribute);
}

PoolRef PoolRef::of_library(Device device) {
  PoolRef pool(device);
  pool.handle_ = driver::memory_pool(device);
  return pool;
}

PoolProperties PoolRef::properties() const {
  const driver::RelaxedCapture relaxed;
  return {.release_threshold = read<cuuint64_t>(handle_, CU_MEMPOOL_ATTR_RELEASE_THRESHOLD),
          .max_bytes = max_bytes_,
          .reuse_after_events = read<int>(handle_, CU_MEMPOOL_ATTR_REUSE_FOLLOW_EVENT_DEPENDENCIES) != 0,
          .reuse_when_done = read<int>(handle_, CU_MEMPOOL_ATTR_REUSE_ALLOW_OPPORTUNISTIC) != 0,
          .reuse_by_waiting = read<int>(handle_, CU_MEMPOOL_ATTR_REUSE_ALLOW_INTERNAL_DEPENDENCIES) != 0};
}

PoolUsage PoolRef::usage() const {
  const driver::RelaxedCapture relaxed;
  driver::run_deferred_frees();
  return {read<cuuint64_t>(handle_, CU_MEMPOOL_ATTR_USED_MEM_CURRENT),
          read<cuuint64_t>(handle_, CU_MEMPOOL_ATTR_RESERVED_MEM_CURRENT),
          read<cuuint64_t>(handle_, CU_MEMPOOL_ATTR_USED_MEM_HIGH),
          read<cuuint64_t>(handle_, CU_MEMPOOL_ATTR_RESERVED_MEM_HIGH)};
}

void PoolRef::set_release_threshold(std::size_t bytes) const {
  const driver::RelaxedCapture relaxed;
  write<cuuint64_t>(handle_, CU_MEMPOOL_ATTR_RELEASE_THRESHOLD, bytes);
}

void PoolRef::trim(std::size_t kept_bytes) const {
  const driver::ContextGuard guard(device_);
  const driver::RelaxedCapture relaxed;
  driver::run_deferred_frees();
  // The driver releases only what the host has seen to be free.
  check(api().cuStreamSynchronize(driver::side_stream(device_)), "wait for the memory of graphs");
  check(api().cuMemPoolTrimTo(handle_, kept_bytes), "trim a memory pool");
  immortal<RetiredPools>().destroy_empty();
}

// Delegating makes the destructor run if setting the attributes fails.
MemoryPool::MemoryPool(Device device, const PoolProperties& properties) : MemoryPool(PoolRef(device)) {
  constexpr std::int64_t page = 2 << 20;
  if (properties.max_bytes > std::size_t{1} << 50)
    refuse("a pool's max_bytes is {}, more than any memory; 0 means no limit", properties.max_bytes);
  max_bytes_ = static_cast<std::size_t>(round_up(static_cast<std::int64_t>(properties.max_bytes), page));
  const driver::ContextGuard guard(device);
  const driver::RelaxedCapture relaxed;
  immortal<RetiredPools>().destroy_empty();
  CUmemPoolProps wanted{};
  wanted.allocType = CU_MEM_ALLOCATION_TYPE_PINNED;
  wanted.location.type = CU_MEM_LOCATION_TYPE_DEVICE;
  wanted.location.id = device.index();
  wanted.maxSize = max_bytes_;
  check(api().cuMemPoolCreate(&handle_, &wanted), "create a memory pool");
  set_release_threshold(properties.release_threshold);
  write<int>(handle_, CU_MEMPOOL_ATTR_REUSE_FOLLOW_EVENT_DEPENDENCIES, properties.reuse_after_events ? 1 : 0);
  write<int>(handle_, CU_MEMPOOL_ATTR_REUSE_ALLOW_OPPORTUNISTIC, properties.reuse_when_done ? 1 : 0);
  write<int>(handle_, CU_MEMPOOL_ATTR_REUSE_ALLOW_INTERNAL_DEPENDENCIES, properties.reuse_by_waiting ? 1 : 0);
}

MemoryPool::MemoryPool(MemoryPool&& other) noexcept : PoolRef(other) { other.handle_ = nullptr; }

MemoryPool& MemoryPool::operator=(MemoryPool&& other) noexcept {
  std::swap<PoolRef>(*this, other);
  return *this;
}

MemoryPool::~MemoryPool() {
  if (handle_ == nullptr) return;
  driver::release_quietly(device_, [&](const driver::Api&) {
    const driver::RelaxedCapture relaxed;
    immortal<RetiredPools>().add(handle_);
    immortal<RetiredPools>().destroy_empty();
  });
}

}  // namespace tilemint
