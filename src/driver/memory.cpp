#include "driver/memory.hpp"

#include <fcntl.h>
#include <unistd.h>

#include <array>

#include "base/framework_allocator.hpp"
#include "driver/context.hpp"

namespace tilemint {
namespace {

/// The system reports an address that it cannot read from, where reading it here would crash.
bool host_can_read(const void* pointer) {
  std::array<int, 2> ends{};
  if (::pipe2(ends.data(), O_CLOEXEC) != 0) return true;
  const bool readable = ::write(ends[1], pointer, 1) == 1;
  for (const int end : ends) ::close(end);
  return readable;
}

struct Place {
  unsigned type = 0;
  int device = -1;
  unsigned managed = 0;
};

[[gnu::always_inline]] inline Place place_of(const void* pointer) {
  Place place;
  std::array attributes{CU_POINTER_ATTRIBUTE_MEMORY_TYPE, CU_POINTER_ATTRIBUTE_DEVICE_ORDINAL,
                        CU_POINTER_ATTRIBUTE_IS_MANAGED};
  std::array<void*, 3> values{&place.type, &place.device, &place.managed};
  driver::check(driver::api().cuPointerGetAttributes(attributes.size(), attributes.data(), values.data(),
                                                     driver::address_of(pointer)),
                "look up a pointer");
  return place;
}

}  // namespace

bool driver::is_on_device(Device device, const void* pointer) {
  if (pointer == nullptr) return false;
  const Place place = place_of(pointer);
  return place.managed != 0 || (place.type == CU_MEMORYTYPE_DEVICE && place.device == device.index());
}

std::optional<std::string> driver::why_unusable(StreamRef stream, const void* pointer) {
  if (pointer == nullptr) return "is a null pointer";
  if (is_on_device(stream.device(), pointer)) return std::nullopt;
  const Place place = place_of(pointer);
  if (place.type == CU_MEMORYTYPE_DEVICE)
    return fmt::format("is on device {}, but the stream is on device {}", place.device, stream.device().index());
  // What a capture allocates has only an address until its graph runs.
  if (place.type == 0 && stream.is_capturing() && !host_can_read(pointer)) return std::nullopt;
  return fmt::format("is in host memory (at {}); copy it to device {}", pointer, stream.device().index());
}

void* driver::allocate(PoolRef pool, CUstream_st* stream, std::size_t bytes) {
  const RelaxedCapture relaxed;  // another thread may be capturing
  const Device device = pool.device();
  CUdeviceptr address = 0;
  CUresult result = CUDA_ERROR_OUT_OF_MEMORY;
  for (int attempt = 0; attempt < 3 && result == CUDA_ERROR_OUT_OF_MEMORY && bytes <= device.memory_bytes();
       ++attempt) {
    if (attempt == 1) PoolRef::of_library(device).trim();
    if (attempt == 2) {
      const auto framework = framework_allocator();
      if (framework == nullptr) break;
      framework->reclaim(device);
    }
    result = api().cuMemAllocFromPoolAsync(&address, bytes, pool.handle(), stream);
  }
  if (result != CUDA_SUCCESS)
    fail_in_driver(result, fmt::format("allocate {} bytes on device {}", bytes, device.index()));
  return pointer_to(address);
}

void* driver::allocate_now(PoolRef pool, std::size_t bytes) {
  const RelaxedCapture relaxed;
  CUstream side = side_stream(pool.device());
  void* const data = allocate(pool, side, bytes);
  const CUresult result = api().cuStreamSynchronize(side);
  if (result != CUDA_SUCCESS) api().cuMemFreeAsync(address_of(data), side);
  check(result, "wait for memory");
  return data;
}

std::size_t driver::bytes_of(std::size_t count, std::size_t element_bytes) {
  std::size_t bytes = 0;
  if (__builtin_mul_overflow(count, element_bytes, &bytes))
    fail(Status::out_of_memory, "{} elements of {} bytes are more than any memory", count, element_bytes);
  return bytes;
}

}  // namespace tilemint
