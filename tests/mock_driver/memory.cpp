// Copies, fills, and what a pointer points to.
#include <cstring>

#include "work.hpp"

using namespace mock;

namespace {

char* pointer_to(CUdeviceptr address) { return reinterpret_cast<char*>(address); }

/// The allocation that holds all these bytes, or null.
const Allocation* allocation_of(CUdeviceptr address, std::size_t bytes = 1) {
  auto found = state().allocations.upper_bound(address);
  if (found == state().allocations.begin()) return nullptr;
  --found;
  return address + bytes <= found->first + found->second.bytes ? &found->second : nullptr;
}

template <class T>
CUresult fill(CUstream stream, CUdeviceptr to, T value, std::size_t count, std::size_t pitch = sizeof(T)) {
  const auto run = [=] {
    if (to % sizeof(T) != 0 || allocation_of(to, (count - 1) * pitch + sizeof(T)) == nullptr)
      return CUDA_ERROR_INVALID_VALUE;
    for (std::size_t i = 0; i < count; ++i) std::memcpy(pointer_to(to) + i * pitch, &value, sizeof(T));
    return CUDA_SUCCESS;
  };
  return submit(stream,
                {.type = CU_GRAPH_NODE_TYPE_MEMSET, .run = run, .to = to, .bytes = count * sizeof(T), .value = value});
}

CUresult copy(std::string_view function, CUstream stream, CUdeviceptr to, CUdeviceptr from, std::size_t bytes) {
  state().last_copy = function;
  const auto run = [=, known = std::array{allocation_of(to) != nullptr, allocation_of(from) != nullptr}] {
    if ((known[0] && allocation_of(to, bytes) == nullptr) || (known[1] && allocation_of(from, bytes) == nullptr))
      return CUDA_ERROR_INVALID_VALUE;
    std::memmove(pointer_to(to), pointer_to(from), bytes);
    return CUDA_SUCCESS;
  };
  return submit(stream, {.type = CU_GRAPH_NODE_TYPE_MEMCPY, .run = run, .to = to, .from = from, .bytes = bytes});
}

/// It runs them backwards, as a driver may.
CUresult copy_all(std::string_view function, CUstream stream, const CUdeviceptr* to, const CUdeviceptr* from,
                  const std::size_t* sizes, std::size_t count, const CUmemcpyAttributes& attributes) {
  TRY(refuse_capture(stream));
  if (stream == nullptr || stream == CU_STREAM_LEGACY || count == 0 || attributes.srcAccessOrder == 0)
    return CUDA_ERROR_INVALID_VALUE;
  while (count-- > 0)
    TRY(sizes[count] == 0 ? CUDA_ERROR_INVALID_VALUE : copy(function, stream, to[count], from[count], sizes[count]));
  return CUDA_SUCCESS;
}

}  // namespace

CUresult cuMemcpyAsync(CUdeviceptr to, CUdeviceptr from, std::size_t bytes, CUstream stream) {
  ENTER(context, stream);
  return copy(__func__, stream, to, from, bytes);
}

// These go by their symbols, since each version of the header declares other ones.
extern "C" {
CUresult first_batch(CUdeviceptr*, CUdeviceptr*, std::size_t*, std::size_t, CUmemcpyAttributes*, std::size_t*,
                     std::size_t, std::size_t*, CUstream) __asm__("cuMemcpyBatchAsync");
CUresult second_batch(CUdeviceptr*, CUdeviceptr*, std::size_t*, std::size_t, CUmemcpyAttributes*, std::size_t*,
                      std::size_t, CUstream) __asm__("cuMemcpyBatchAsync_v2");
CUresult single_copy(CUdeviceptr, CUdeviceptr, std::size_t, CUmemcpyAttributes*,
                     CUstream) __asm__("cuMemcpyWithAttributesAsync");
}

CUresult first_batch(CUdeviceptr* to, CUdeviceptr* from, std::size_t* sizes, std::size_t count,
                     CUmemcpyAttributes* attributes, std::size_t*, std::size_t, std::size_t* failed, CUstream stream) {
  ENTER(context, stream);
  *failed = SIZE_MAX;
  return copy_all("cuMemcpyBatchAsync", stream, to, from, sizes, count, *attributes);
}

CUresult second_batch(CUdeviceptr* to, CUdeviceptr* from, std::size_t* sizes, std::size_t count,
                      CUmemcpyAttributes* attributes, std::size_t*, std::size_t, CUstream stream) {
  ENTER(context, stream);
  return copy_all("cuMemcpyBatchAsync_v2", stream, to, from, sizes, count, *attributes);
}

CUresult single_copy(CUdeviceptr to, CUdeviceptr from, std::size_t bytes, CUmemcpyAttributes* attributes,
                     CUstream stream) {
  ENTER(context, stream);
  return copy_all("cuMemcpyWithAttributesAsync", stream, &to, &from, &bytes, 1, *attributes);
}

CUresult cuMemsetD8Async(CUdeviceptr address, unsigned char value, std::size_t count, CUstream stream) {
  ENTER(context, stream);
  return fill(stream, address, value, count);
}

CUresult cuMemsetD16Async(CUdeviceptr address, unsigned short value, std::size_t count, CUstream stream) {
  ENTER(context, stream);
  return fill(stream, address, value, count);
}

CUresult cuMemsetD32Async(CUdeviceptr address, unsigned value, std::size_t count, CUstream stream) {
  ENTER(context, stream);
  return fill(stream, address, value, count);
}

CUresult cuMemsetD2D32Async(CUdeviceptr address, std::size_t pitch, unsigned value, std::size_t width,
                            std::size_t height, CUstream stream) {
  ENTER(context, stream);
  return width == 1 ? fill(stream, address, value, height, pitch) : CUDA_ERROR_NOT_SUPPORTED;
}

CUresult cuPointerGetAttributes(unsigned count, CUpointer_attribute* attributes, void** values, CUdeviceptr address) {
  ENTER(nothing);
  const Allocation* const found = allocation_of(address);
  const int type = found == nullptr                       ? 0
                   : found->device == Allocation::on_host ? CU_MEMORYTYPE_HOST
                                                          : CU_MEMORYTYPE_DEVICE;
  for (unsigned i = 0; i < count; ++i) {
    int& value = *static_cast<int*>(values[i]);
    switch (attributes[i]) {
      case CU_POINTER_ATTRIBUTE_MEMORY_TYPE: value = type; break;
      case CU_POINTER_ATTRIBUTE_DEVICE_ORDINAL: value = found == nullptr ? CU_DEVICE_INVALID : found->device; break;
      case CU_POINTER_ATTRIBUTE_IS_MANAGED: value = 0; break;
      default: return CUDA_ERROR_INVALID_VALUE;
    }
  }
  return CUDA_SUCCESS;
}
