#pragma once

#include <cstddef>
#include <span>
#include <type_traits>
#include <vector>

#include "tilemint/copy.hpp"
#include "tilemint/pool.hpp"
#include "tilemint/tensor.hpp"

struct CUctx_st;

namespace tilemint {

/// Owns device memory that is allocated and freed in a stream's order. The stream must outlive it, and work on other
/// streams must be ordered with that one by events. In a Capture, it is allocated at once, and freeing it passes it to
/// the graph.
class TILEMINT_API RawBuffer {
 public:
  /// The memory is not initialised. With no bytes, data() is null.
  RawBuffer(StreamRef stream, std::size_t count, std::size_t element_bytes = 1);
  RawBuffer(StreamRef stream, PoolRef pool, std::size_t count, std::size_t element_bytes = 1);
  RawBuffer(RawBuffer&& other) noexcept;
  RawBuffer& operator=(RawBuffer&& other) noexcept;
  ~RawBuffer();

  [[nodiscard]] void* data() const noexcept { return data_; }
  [[nodiscard]] std::size_t bytes() const noexcept { return bytes_; }
  [[nodiscard]] StreamRef stream() const noexcept { return stream_; }

  /// Queues a copy of exactly bytes() bytes from the host or a device.
  void copy_from(const void* from, std::size_t bytes);
  /// A dense tensor at the start of the buffer, which must be large enough.
  [[nodiscard]] Tensor view(DType dtype, Dims extents) const;

 private:
  StreamRef stream_;
  CUctx_st* context_ = nullptr;  ///< That which a special stream handle meant at the allocation.
  void* data_ = nullptr;
  std::size_t bytes_ = 0;
  bool is_node_ = false;  ///< Of a graph that the host program captured.
};

/// A RawBuffer of elements of T. Its copies and fills go to its own stream.
template <class T>
class Buffer {
  static_assert(std::is_trivially_copyable_v<T>);

 public:
  Buffer(StreamRef stream, std::size_t count) : raw_(stream, count, sizeof(T)) {}
  Buffer(StreamRef stream, PoolRef pool, std::size_t count) : raw_(stream, pool, count, sizeof(T)) {}
  Buffer(StreamRef stream, std::span<const T> values) : Buffer(stream, values.size()) { copy_from(values); }

  [[nodiscard]] T* data() const noexcept { return static_cast<T*>(raw_.data()); }
  [[nodiscard]] std::size_t size() const noexcept { return raw_.bytes() / sizeof(T); }

  void fill(const T& value) { fill_bytes(raw_.stream(), data(), size(), &value, sizeof(T)); }
  /// Ordinary host memory may be reused when this returns; pinned memory only when the stream has reached the copy.
  void copy_from(std::span<const T> values) { raw_.copy_from(values.data(), values.size_bytes()); }

  /// Waits for the stream.
  [[nodiscard]] std::vector<T> to_host() const {
    raw_.stream().synchronize();  // so that a capture is refused before it holds a copy into `values`
    std::vector<T> values(size());
    copy_bytes(raw_.stream(), values.data(), data(), raw_.bytes());
    raw_.stream().synchronize();
    return values;
  }

  [[nodiscard]] Tensor view(Dims extents) const { return raw_.view(dtype_of<T>(), extents); }

 private:
  RawBuffer raw_;
};

/// Workspace: device memory that the caller lends to one call, aligned to 256 bytes. It is in use until the stream has
/// passed that call. Without it, a call that needs scratch takes it from the Allocator, or else the library's own pool.
struct Scratch {
  void* data = nullptr;
  std::size_t bytes = 0;
};

}  // namespace tilemint
