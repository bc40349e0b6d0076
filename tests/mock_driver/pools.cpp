// Pools and pinned memory. Device memory is the host's, with a registry that tells it from the rest.
#include <algorithm>
#include <cstdlib>
#include <cstring>

#include "work.hpp"

using namespace mock;

/// It keeps all that is freed until it is trimmed.
struct CUmemPoolHandle_st {
  static constexpr int location_id = 11;
  static constexpr int max_size = 13;

  std::array<cuuint64_t, 14> attributes{0, 1, 1, 1};

  cuuint64_t& used() { return attributes[CU_MEMPOOL_ATTR_USED_MEM_CURRENT]; }
  cuuint64_t& reserved() { return attributes[CU_MEMPOOL_ATTR_RESERVED_MEM_CURRENT]; }

  static std::size_t size_of(int attribute) {
    return attribute < CU_MEMPOOL_ATTR_RELEASE_THRESHOLD || attribute == location_id ? sizeof(int) : sizeof(cuuint64_t);
  }
};

namespace {

using Pool = CUmemPoolHandle_st;

std::map<CUmemoryPool, std::shared_ptr<Pool>>& pools() {
  static auto* const all = new std::map<CUmemoryPool, std::shared_ptr<Pool>>;
  return *all;
}

bool reserve(Pool& pool, std::size_t bytes) {
  const cuuint64_t wanted = std::max(pool.reserved(), pool.used() + bytes);
  cuuint64_t on_device = wanted;
  for (const auto& [handle, other] : pools()) {
    if (handle != &pool && other->attributes[Pool::location_id] == pool.attributes[Pool::location_id])
      on_device += other->reserved();
  }
  const cuuint64_t limit = pool.attributes[Pool::max_size];
  if ((limit != 0 && wanted > limit) || on_device > memory_bytes) return false;
  pool.used() += bytes;
  pool.reserved() = wanted;
  for (const int now : {CU_MEMPOOL_ATTR_RESERVED_MEM_CURRENT, CU_MEMPOOL_ATTR_USED_MEM_CURRENT})
    pool.attributes.at(now + 1) = std::max(pool.attributes.at(now + 1), pool.attributes.at(now));
  return true;
}

CUresult allocate(CUdeviceptr* address, const Allocation& allocation) {
  void* const data = std::aligned_alloc(256, (allocation.bytes + 255) / 256 * 256);
  if (data == nullptr) return CUDA_ERROR_OUT_OF_MEMORY;
  *address = reinterpret_cast<CUdeviceptr>(data);
  state().allocations[*address] = allocation;
  return CUDA_SUCCESS;
}

CUresult release(CUdeviceptr address) {
  const auto entry = state().allocations.extract(address);
  if (entry.empty()) return CUDA_ERROR_INVALID_VALUE;
  if (entry.mapped().pool) entry.mapped().pool->used() -= entry.mapped().bytes;
  std::free(reinterpret_cast<void*>(address));
  return CUDA_SUCCESS;
}

}  // namespace

CUresult cuMemPoolCreate(CUmemoryPool* handle, const CUmemPoolProps* properties) {
  ENTER(nothing);
  TRY(check_unsafe_call());
  const auto pool = std::make_shared<Pool>();
  pool->attributes[Pool::location_id] = static_cast<cuuint64_t>(properties->location.id);
  pool->attributes[Pool::max_size] = properties->maxSize;
  pools()[*handle = pool.get()] = pool;
  ++state().counts.pools;
  return CUDA_SUCCESS;
}

CUresult cuMemPoolDestroy(CUmemoryPool pool) {
  ENTER(nothing);
  if (pool->used() > 0) std::abort();  // the driver crashes in a later synchronisation
  state().counts.pools -= pools().erase(pool);
  return CUDA_SUCCESS;
}

CUresult cuMemPoolSetAttribute(CUmemoryPool pool, CUmemPool_attribute attribute, void* value) {
  ENTER(nothing);
  std::memcpy(&pool->attributes.at(attribute), value, Pool::size_of(attribute));
  return CUDA_SUCCESS;
}

CUresult cuMemPoolGetAttribute(CUmemoryPool pool, CUmemPool_attribute attribute, void* value) {
  ENTER(nothing);
  if (attribute > CU_MEMPOOL_ATTR_USED_MEM_HIGH && version() < 13020) return CUDA_ERROR_INVALID_VALUE;
  std::memcpy(value, &pool->attributes.at(attribute), Pool::size_of(attribute));
  return CUDA_SUCCESS;
}

CUresult cuMemPoolTrimTo(CUmemoryPool pool, std::size_t kept) {
  ENTER(nothing);
  pool->reserved() = std::clamp<cuuint64_t>(kept, pool->used(), pool->reserved());
  return CUDA_SUCCESS;
}

CUresult cuMemAllocFromPoolAsync(CUdeviceptr* address, std::size_t bytes, CUmemoryPool pool, CUstream stream) {
  ENTER(context, stream);
  const auto device = static_cast<int>(pool->attributes[Pool::location_id]);
  if (capture_of(stream) == nullptr) {
    TRY(check_unsafe_call());
    return reserve(*pool, bytes) ? allocate(address, {bytes, device, pools().at(pool)}) : CUDA_ERROR_OUT_OF_MEMORY;
  }
  // The address is the graph's for as long as it lasts.
  TRY(allocate(address, {bytes, device}));
  const std::shared_ptr<void> held(nullptr, [at = *address](void*) { release(at); });
  return submit(
      stream,
      {.type = CU_GRAPH_NODE_TYPE_MEM_ALLOC, .run = [held] { return CUDA_SUCCESS; }, .to = *address, .bytes = bytes});
}

CUresult cuMemFreeAsync(CUdeviceptr address, CUstream stream) {
  ENTER(context, stream);
  if (capture_of(stream) == nullptr) {
    TRY(check_unsafe_call());
    return release(address);
  }
  if (state().allocations.at(address).pool) return refuse_capture(stream);
  return submit(stream, {.type = CU_GRAPH_NODE_TYPE_MEM_FREE, .run = [] { return CUDA_SUCCESS; }, .to = address});
}

CUresult cuMemHostAlloc(void** data, std::size_t bytes, unsigned) {
  ENTER(context);
  TRY(check_unsafe_call());
  CUdeviceptr address = 0;
  TRY(allocate(&address, {bytes, Allocation::on_host}));
  *data = reinterpret_cast<void*>(address);
  return CUDA_SUCCESS;
}

CUresult cuMemFreeHost(void* data) {
  ENTER(context);
  TRY(check_unsafe_call());
  return release(reinterpret_cast<CUdeviceptr>(data));
}
