// Device memory is the host's, with a registry that tells it from the rest.
#include <cstdint>
#include <cstdlib>
#include <cstring>

#include "state.hpp"

using namespace standin;

struct CUmemPoolHandle_st {
  int device;
};

namespace {

std::array<CUmemPoolHandle_st, device_count> pools{{{0}, {1}}};

char* pointer_to(CUdeviceptr address) { return reinterpret_cast<char*>(address); }

/// The allocation that holds all these bytes, or null.
const Allocation* allocation_of(CUdeviceptr address, std::size_t bytes = 1) {
  auto found = state().allocations.upper_bound(address);
  if (found == state().allocations.begin()) return nullptr;
  --found;
  return address + bytes <= found->first + found->second.bytes ? &found->second : nullptr;
}

template <class T>
CUresult fill(CUdeviceptr address, T value, std::size_t count) {
  if (address % sizeof(T) != 0 || allocation_of(address, count * sizeof(T)) == nullptr) return CUDA_ERROR_INVALID_VALUE;
  for (std::size_t i = 0; i < count; ++i) std::memcpy(pointer_to(address) + i * sizeof(T), &value, sizeof(T));
  return CUDA_SUCCESS;
}

}  // namespace

CUresult cuMemPoolCreate(CUmemoryPool* pool, const CUmemPoolProps* properties) {
  ENTER(nothing);
  *pool = &pools.at(static_cast<std::size_t>(properties->location.id));
  return CUDA_SUCCESS;
}

CUresult cuMemPoolSetAttribute(CUmemoryPool, CUmemPool_attribute, void*) {
  return Call(__func__, Call::nothing).result;
}

CUresult cuMemAllocFromPoolAsync(CUdeviceptr* address, std::size_t bytes, CUmemoryPool pool, CUstream stream) {
  ENTER(context, stream);
  void* const data = std::aligned_alloc(256, (bytes + 255) / 256 * 256);
  if (data == nullptr) return CUDA_ERROR_OUT_OF_MEMORY;
  *address = reinterpret_cast<CUdeviceptr>(data);
  state().allocations[*address] = {bytes, pool->device};
  return CUDA_SUCCESS;
}

CUresult cuMemFreeAsync(CUdeviceptr address, CUstream stream) {
  ENTER(context, stream);
  if (state().allocations.erase(address) == 0) return CUDA_ERROR_INVALID_VALUE;
  std::free(pointer_to(address));
  return CUDA_SUCCESS;
}

CUresult cuMemcpyAsync(CUdeviceptr to, CUdeviceptr from, std::size_t bytes, CUstream stream) {
  ENTER(context, stream);
  for (const CUdeviceptr address : {to, from}) {
    if (allocation_of(address) != allocation_of(address, bytes)) return CUDA_ERROR_INVALID_VALUE;
  }
  std::memmove(pointer_to(to), pointer_to(from), bytes);
  return CUDA_SUCCESS;
}

CUresult cuMemsetD8Async(CUdeviceptr address, unsigned char value, std::size_t count, CUstream stream) {
  ENTER(context, stream);
  return fill(address, value, count);
}

CUresult cuMemsetD16Async(CUdeviceptr address, unsigned short value, std::size_t count, CUstream stream) {
  ENTER(context, stream);
  return fill(address, value, count);
}

CUresult cuMemsetD32Async(CUdeviceptr address, unsigned value, std::size_t count, CUstream stream) {
  ENTER(context, stream);
  return fill(address, value, count);
}

CUresult cuMemsetD2D32Async(CUdeviceptr address, std::size_t pitch, unsigned value, std::size_t width,
                            std::size_t height, CUstream stream) {
  ENTER(context, stream);
  CUresult result = CUDA_SUCCESS;
  for (std::size_t row = 0; row < height && result == CUDA_SUCCESS; ++row) {
    result = fill(address + row * pitch, value, width);
  }
  return result;
}

CUresult cuPointerGetAttributes(unsigned count, CUpointer_attribute* attributes, void** values, CUdeviceptr address) {
  ENTER(nothing);
  const Allocation* const found = allocation_of(address);
  for (unsigned i = 0; i < count; ++i) {
    int& value = *static_cast<int*>(values[i]);
    switch (attributes[i]) {
      case CU_POINTER_ATTRIBUTE_MEMORY_TYPE: value = found == nullptr ? 0 : CU_MEMORYTYPE_DEVICE; break;
      case CU_POINTER_ATTRIBUTE_DEVICE_ORDINAL: value = found == nullptr ? CU_DEVICE_INVALID : found->device; break;
      case CU_POINTER_ATTRIBUTE_IS_MANAGED: value = 0; break;
      default: return CUDA_ERROR_INVALID_VALUE;
    }
  }
  return CUDA_SUCCESS;
}
