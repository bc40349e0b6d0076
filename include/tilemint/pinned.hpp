#pragma once

#include <cstddef>
#include <span>
#include <type_traits>

#include "tilemint/device.hpp"

namespace tilemint {

/// Owns pinned (page-locked) host memory, which copies on any device reach without staging. It must outlive those
/// copies. Making and freeing one is slow, and freeing may wait for the device.
class TILEMINT_API RawPinnedBuffer {
 public:
  /// The memory is not initialised. With no bytes, data() is null.
  RawPinnedBuffer(Device device, std::size_t count, std::size_t element_bytes = 1);
  RawPinnedBuffer(RawPinnedBuffer&& other) noexcept;
  RawPinnedBuffer& operator=(RawPinnedBuffer&& other) noexcept;
  ~RawPinnedBuffer();

  [[nodiscard]] void* data() const noexcept { return data_; }
  [[nodiscard]] std::size_t bytes() const noexcept { return bytes_; }

 private:
  Device device_;
  void* data_ = nullptr;
  std::size_t bytes_ = 0;
};

/// A RawPinnedBuffer of elements of T.
template <class T>
class PinnedBuffer {
  static_assert(std::is_trivially_copyable_v<T>);

 public:
  PinnedBuffer(Device device, std::size_t count) : raw_(device, count, sizeof(T)) {}

  [[nodiscard]] T* data() const noexcept { return static_cast<T*>(raw_.data()); }
  [[nodiscard]] std::size_t size() const noexcept { return raw_.bytes() / sizeof(T); }
  [[nodiscard]] std::span<T> span() const noexcept { return {data(), size()}; }

 private:
  RawPinnedBuffer raw_;
};

}  // namespace tilemint
