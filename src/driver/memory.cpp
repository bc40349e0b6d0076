#include "driver/memory.hpp"

#include <fcntl.h>
#include <unistd.h>

#include <array>
#include <bit>
#include <cstring>
#include <utility>

#include "base/integers.hpp"
#include "driver/context.hpp"
#include "tilemint/buffer.hpp"

namespace tilemint {

using driver::address_of;
using driver::api;
using driver::check;
using driver::ContextGuard;

namespace {

/// The system reports an address that it cannot read from, where reading it here would crash.
bool host_can_read(const void* pointer) {
  std::array<int, 2> ends{};
  if (::pipe2(ends.data(), O_CLOEXEC) != 0) return true;
  const bool readable = ::write(ends[1], pointer, 1) == 1;
  for (const int end : ends) ::close(end);
  return readable;
}

}  // namespace

std::optional<std::string> driver::why_unusable(StreamRef stream, const void* pointer) {
  if (pointer == nullptr) return "is a null pointer";
  unsigned type = 0;
  int device = -1;
  unsigned managed = 0;
  std::array attributes{CU_POINTER_ATTRIBUTE_MEMORY_TYPE, CU_POINTER_ATTRIBUTE_DEVICE_ORDINAL,
                        CU_POINTER_ATTRIBUTE_IS_MANAGED};
  std::array<void*, 3> values{&type, &device, &managed};
  check(api().cuPointerGetAttributes(attributes.size(), attributes.data(), values.data(), address_of(pointer)),
        "look up a pointer");
  if (managed != 0 || (type == CU_MEMORYTYPE_DEVICE && device == stream.device().index())) return std::nullopt;
  if (type == CU_MEMORYTYPE_DEVICE) {
    return fmt::format("is on device {}, but the stream is on device {}", device, stream.device().index());
  }
  // What a capture allocates has only an address until its graph runs.
  if (type == 0 && stream.is_capturing() && !host_can_read(pointer)) return std::nullopt;
  return fmt::format("is in host memory (at {}); copy it to device {}", pointer, stream.device().index());
}

void copy_bytes(StreamRef stream, void* to, const void* from, std::size_t bytes) {
  if (bytes == 0) return;
  if (to == nullptr || from == nullptr)
    refuse("a copy of {} bytes has a null {}", bytes, to ? "source" : "destination");
  const ContextGuard guard(stream.device());
  check(api().cuMemcpyAsync(address_of(to), address_of(from), bytes, stream.handle()), "copy memory");
}

void fill_bytes(StreamRef stream, void* to, std::size_t count, const void* value, std::size_t value_bytes) {
  if (value == nullptr || value_bytes > 8 || !std::has_single_bit(value_bytes)) {
    refuse("a fill needs a value of 1, 2, 4 or 8 bytes, not {}", value == nullptr ? 0 : value_bytes);
  }
  if (count == 0) return;
  const ContextGuard guard(stream.device());
  if (const auto why = driver::why_unusable(stream, to)) refuse("the destination of a fill {}", *why);
  if (!is_aligned(to, value_bytes))
    refuse("the destination of a fill, {}, is not aligned to {} bytes", to, value_bytes);
  std::array<std::uint32_t, 2> words{};
  std::memcpy(words.data(), value, value_bytes);
  const CUdeviceptr address = address_of(to);
  constexpr std::string_view action = "fill memory";
  switch (value_bytes) {
    case 1: return check(api().cuMemsetD8Async(address, words[0], count, stream.handle()), action);
    case 2: return check(api().cuMemsetD16Async(address, words[0], count, stream.handle()), action);
    case 4: return check(api().cuMemsetD32Async(address, words[0], count, stream.handle()), action);
    default:
      if (words[0] == words[1])
        return check(api().cuMemsetD32Async(address, words[0], 2 * count, stream.handle()), action);
      check(api().cuMemsetD2D32Async(address, 8, words[0], 1, count, stream.handle()), action);
      check(api().cuMemsetD2D32Async(address + 4, 8, words[1], 1, count, stream.handle()), action);
  }
}

RawBuffer::RawBuffer(StreamRef stream, std::size_t count, std::size_t element_bytes) : stream_(stream) {
  if (__builtin_mul_overflow(count, element_bytes, &bytes_)) {
    fail(Status::out_of_memory, "{} elements of {} bytes are more than any memory", count, element_bytes);
  }
  if (bytes_ == 0) return;
  const Device device = stream.device();
  const ContextGuard guard(device);
  CUdeviceptr address = 0;
  const CUresult result =
      bytes_ > device.memory_bytes()
          ? CUDA_ERROR_OUT_OF_MEMORY
          : api().cuMemAllocFromPoolAsync(&address, bytes_, driver::memory_pool(device), stream.handle());
  if (result != CUDA_SUCCESS) {
    driver::fail_in_driver(result, fmt::format("allocate {} bytes on device {}", bytes_, device.index()));
  }
  data_ = reinterpret_cast<void*>(address);  // NOLINT(performance-no-int-to-ptr)
}

RawBuffer::RawBuffer(RawBuffer&& other) noexcept
    : stream_(other.stream_), data_(std::exchange(other.data_, nullptr)), bytes_(std::exchange(other.bytes_, 0)) {}

RawBuffer& RawBuffer::operator=(RawBuffer&& other) noexcept {
  std::swap(stream_, other.stream_);
  std::swap(data_, other.data_);
  std::swap(bytes_, other.bytes_);
  return *this;
}

RawBuffer::~RawBuffer() {
  if (data_ == nullptr) return;
  driver::release_quietly(stream_.device(),
                          [&](const auto& cuda) { cuda.cuMemFreeAsync(address_of(data_), stream_.handle()); });
}

void RawBuffer::copy_from(const void* from, std::size_t bytes) {
  if (bytes != bytes_) refuse("cannot copy {} bytes into a buffer of {}; the sizes must match", bytes, bytes_);
  copy_bytes(stream_, data_, from, bytes);
}

Tensor RawBuffer::view(DType dtype, Dims extents) const {
  const Tensor tensor(data_, dtype, extents);
  const std::size_t needed = static_cast<std::size_t>(tensor.size()) * size_of(dtype);
  if (needed > bytes_) {
    refuse("a tensor of {} {} needs {} bytes, but the buffer has {}", tensor.shape_text(), name_of(dtype), needed,
           bytes_);
  }
  return tensor;
}

}  // namespace tilemint
