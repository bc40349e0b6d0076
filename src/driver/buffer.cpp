#include "tilemint/buffer.hpp"

#include <utility>

#include "driver/capture.hpp"
#include "driver/memory.hpp"
#include "driver/pre_capture_work.hpp"

namespace tilemint {
namespace {

/// Under another context than that of an allocation, a special handle means another stream. This makes that one wait
/// for the first, unless the first is gone.
void follow_stream_of(CUcontext first, StreamRef stream) {
  if (driver::current_context(stream.device()) == first || !driver::still_exists(first)) return;
  Event reached(stream.device(), {.timing = false});
  {
    const driver::ContextGuard guard(first);
    reached.record(stream);
  }
  stream.wait(reached);
}

}  // namespace

RawBuffer::RawBuffer(StreamRef stream, std::size_t count, std::size_t element_bytes)
    : RawBuffer(stream, PoolRef::of_library(stream.device()), count, element_bytes) {}

RawBuffer::RawBuffer(StreamRef stream, PoolRef pool, std::size_t count, std::size_t element_bytes)
    : stream_(stream), bytes_(driver::bytes_of(count, element_bytes)) {
  if (pool.device() != stream.device())
    refuse("the pool is of device {}, but the stream is on device {}", pool.device().index(), stream.device().index());
  if (bytes_ == 0) return;
  const driver::ContextGuard guard(stream.device());
  const driver::CaptureState capture(stream);
  if (driver::is_special(stream.handle())) context_ = driver::watch_current_context(stream.device());
  driver::PreCaptureWork::mark_on(stream);
  is_node_ = capture.is_active() && !capture.is_own();
  data_ = capture.is_own() ? driver::allocate_now(pool, bytes_) : driver::allocate(pool, stream.handle(), bytes_);
}

RawBuffer::RawBuffer(RawBuffer&& other) noexcept
    : stream_(other.stream_),
      context_(other.context_),
      data_(std::exchange(other.data_, nullptr)),
      bytes_(std::exchange(other.bytes_, 0)),
      is_node_(other.is_node_) {}

RawBuffer& RawBuffer::operator=(RawBuffer&& other) noexcept {
  std::swap(stream_, other.stream_);
  std::swap(context_, other.context_);
  std::swap(data_, other.data_);
  std::swap(bytes_, other.bytes_);
  std::swap(is_node_, other.is_node_);
  return *this;
}

RawBuffer::~RawBuffer() {
  if (data_ == nullptr) return;
  driver::release_quietly(stream_.device(), [&](const auto& cuda) {
    // A graph can free only what a graph has allocated.
    if (const driver::CaptureState capture(stream_); capture.is_active() && !is_node_)
      return capture.free_with_graph(data_);
    const driver::RelaxedCapture relaxed;
    if (context_ != nullptr) follow_stream_of(context_, stream_);
    cuda.cuMemFreeAsync(driver::address_of(data_), stream_.handle());
  });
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
