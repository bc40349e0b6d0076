#include "tilemint/pinned.hpp"

#include <utility>

#include "driver/context.hpp"
#include "driver/memory.hpp"

namespace tilemint {

RawPinnedBuffer::RawPinnedBuffer(Device device, std::size_t count, std::size_t element_bytes)
    : device_(device), bytes_(driver::bytes_of(count, element_bytes)) {
  if (bytes_ == 0) return;
  const driver::ContextGuard guard(driver::primary_context(device));
  const driver::RelaxedCapture relaxed;
  // The driver would call so large a size invalid.
  const CUresult result = bytes_ >> 46 != 0 ? CUDA_ERROR_OUT_OF_MEMORY
                                            : driver::api().cuMemHostAlloc(&data_, bytes_, CU_MEMHOSTALLOC_PORTABLE);
  if (result != CUDA_SUCCESS) driver::fail_in_driver(result, fmt::format("pin {} bytes of host memory", bytes_));
}

RawPinnedBuffer::RawPinnedBuffer(RawPinnedBuffer&& other) noexcept
    : device_(other.device_), data_(std::exchange(other.data_, nullptr)), bytes_(std::exchange(other.bytes_, 0)) {}

RawPinnedBuffer& RawPinnedBuffer::operator=(RawPinnedBuffer&& other) noexcept {
  std::swap(device_, other.device_);
  std::swap(data_, other.data_);
  std::swap(bytes_, other.bytes_);
  return *this;
}

RawPinnedBuffer::~RawPinnedBuffer() {
  if (data_ == nullptr) return;
  driver::release_quietly(device_, [&](const auto& cuda) {
    const driver::ContextGuard guard(driver::primary_context(device_));
    const driver::RelaxedCapture relaxed;
    cuda.cuMemFreeHost(data_);
  });
}

}  // namespace tilemint
