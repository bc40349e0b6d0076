// Pools, buffers and the source of scratch.
#include <algorithm>
#include <mutex>

#include "base/framework_allocator.hpp"
#include "base/os/interrupt.hpp"
#include "capi/boundary.hpp"

using namespace tilemint;
using namespace tilemint::capi;

struct tilemint_pool_s {
  std::optional<MemoryPool> owned;
  PoolRef pool;
};

namespace tilemint::capi {

/// A buffer whose free follows the work of other streams too.
class SharedBuffer {
 public:
  SharedBuffer(const tilemint_stream_s& stream, PoolRef pool, std::size_t bytes)
      : keeper_(stream.keeper), raw_(stream.stream, pool, bytes) {}
  SharedBuffer(const SharedBuffer&) = delete;
  SharedBuffer& operator=(const SharedBuffer&) = delete;

  ~SharedBuffer() {
    for (const tilemint_stream_s& user : users_) {
      // Nobody is left to tell, and a driver that fails here fails the next call too.
      (void)guarded([&] {
        if (!raw_.stream().is_capturing() && !user.stream.is_capturing()) raw_.stream().wait(user.stream);
      });
    }
  }

  [[nodiscard]] const RawBuffer& raw() const { return raw_; }

  void record(const tilemint_stream_s& stream) {
    const auto is_it = [&](const tilemint_stream_s& user) {
      return user.stream.handle() == stream.stream.handle() && user.stream.device() == stream.stream.device();
    };
    const std::lock_guard lock(mutex_);
    if (std::ranges::none_of(users_, is_it)) users_.push_back(stream);
  }

 private:
  Keeper keeper_;
  RawBuffer raw_;
  std::mutex mutex_;
  std::vector<tilemint_stream_s> users_;
};

}  // namespace tilemint::capi

struct tilemint_buffer_s {
  std::shared_ptr<const RawBuffer> buffer;
  SharedBuffer* shared;  ///< Holds `buffer`, which keeps it alive.
};

struct tilemint_pinned_s {
  RawPinnedBuffer pinned;
};

namespace {

tilemint_pool_s owning(MemoryPool pool) {
  const PoolRef borrowed = pool;  // NOLINT(cppcoreguidelines-slicing)
  return {std::move(pool), borrowed};
}

tilemint_buffer_s allocate(const tilemint_stream_s& stream, PoolRef pool, std::size_t bytes) {
  const auto shared = std::make_shared<SharedBuffer>(stream, pool, bytes);
  return {{shared, &shared->raw()}, shared.get()};
}

/// An interpreter would run a pending signal's handler at the start of a callback, where its exception is lost and the
/// callback with it. The interrupt check runs the handler first, and keeps the exception for the end of the call.
void run_signal_handlers() { (void)is_interrupted(); }

Allocator read_allocator(const tilemint_allocator& given) {
  required(given.allocate, "allocate");
  required(given.release, "release");
  return {[given](StreamRef stream, std::size_t bytes) {
            run_signal_handlers();
            return given.allocate(stream.device().index(), stream.handle(), bytes, given.user);
          },
          [given](StreamRef stream, void* data, std::size_t bytes) {
            run_signal_handlers();
            given.release(stream.device().index(), stream.handle(), data, bytes, given.user);
          }};
}

SharedTensor share(tilemint_buffer buffer, const tilemint_tensor* view) {
  const Device device = required(buffer, "buffer").buffer->stream().device();
  return {read_tensor(view, device, "to_dlpack", "the view"), buffer->buffer};
}

}  // namespace

tilemint_status tilemint_pool_create(int32_t device, const tilemint_pool_properties* properties, tilemint_pool* pool) {
  return make_handle(pool, "pool", [&] {
    const auto given = read_options(properties, "tilemint_pool_properties");
    PoolProperties wanted{.max_bytes = given.max_bytes,
                          .reuse_after_events = given.no_reuse_after_events == 0,
                          .reuse_when_done = given.no_reuse_when_done == 0,
                          .reuse_by_waiting = given.no_reuse_by_waiting == 0};
    if (given.release_threshold != nullptr) wanted.release_threshold = *given.release_threshold;
    return owning(MemoryPool(Device(device), wanted));
  });
}

tilemint_status tilemint_pool_create_like(tilemint_pool other, tilemint_pool* pool) {
  return make_handle(pool, "pool", [&] { return owning(MemoryPool::like(required(other, "other").pool)); });
}

tilemint_status tilemint_pool_borrow(int32_t device, void* cuda_pool, tilemint_pool* pool) {
  return make_handle(pool, "pool", [&] {
    const Device gpu(device);
    auto* const handle = static_cast<CUmemPoolHandle_st*>(cuda_pool);
    return tilemint_pool_s{std::nullopt, handle == nullptr ? PoolRef::of_library(gpu) : PoolRef(gpu, handle)};
  });
}

void tilemint_pool_destroy(tilemint_pool pool) { delete pool; }

tilemint_status tilemint_pool_get_cuda(tilemint_pool pool, void** cuda_pool) {
  return guarded([&] { required(cuda_pool, "cuda_pool") = required(pool, "pool").pool.handle(); });
}

tilemint_status tilemint_pool_get_info(tilemint_pool pool, tilemint_pool_info* info) {
  return guarded([&] {
    const PoolProperties properties = required(pool, "pool").pool.properties();
    const PoolUsage usage = pool->pool.usage();
    write_result(required(info, "info"),
                 {0, pool->pool.device().index(), properties.reuse_after_events, properties.reuse_when_done,
                  properties.reuse_by_waiting, properties.release_threshold, properties.max_bytes, usage.used_bytes,
                  usage.reserved_bytes, usage.peak_used_bytes, usage.peak_reserved_bytes},
                 "tilemint_pool_info");
  });
}

tilemint_status tilemint_pool_set_release_threshold(tilemint_pool pool, size_t bytes) {
  return guarded([&] { required(pool, "pool").pool.set_release_threshold(bytes); });
}

tilemint_status tilemint_pool_trim(tilemint_pool pool, size_t kept_bytes) {
  return guarded([&] { required(pool, "pool").pool.trim(kept_bytes); });
}

tilemint_status tilemint_buffer_create(tilemint_stream stream, size_t bytes, tilemint_buffer* buffer) {
  return make_handle(buffer, "buffer", [&] {
    const Device device = required(stream, "stream").stream.device();
    return allocate(*stream, PoolRef::of_library(device), bytes);
  });
}

tilemint_status tilemint_buffer_create_from(tilemint_stream stream, tilemint_pool pool, size_t bytes,
                                            tilemint_buffer* buffer) {
  return make_handle(buffer, "buffer",
                     [&] { return allocate(required(stream, "stream"), required(pool, "pool").pool, bytes); });
}

tilemint_status tilemint_buffer_record_stream(tilemint_buffer buffer, tilemint_stream stream) {
  return guarded([&] { required(buffer, "buffer").shared->record(required(stream, "stream")); });
}

void tilemint_buffer_destroy(tilemint_buffer buffer) { delete buffer; }

void* tilemint_buffer_data(tilemint_buffer buffer) { return buffer == nullptr ? nullptr : buffer->buffer->data(); }

tilemint_status tilemint_buffer_to_dlpack(tilemint_buffer buffer, const tilemint_tensor* view,
                                          DLManagedTensorVersioned** managed) {
  return guarded([&] {
    auto& result = required(managed, "managed");
    result = share(buffer, view).to_dlpack();
  });
}

tilemint_status tilemint_buffer_to_legacy_dlpack(tilemint_buffer buffer, const tilemint_tensor* view,
                                                 DLManagedTensor** managed) {
  return guarded([&] {
    auto& result = required(managed, "managed");
    result = share(buffer, view).to_legacy_dlpack();
  });
}

tilemint_status tilemint_pinned_create(int32_t device, size_t bytes, tilemint_pinned* pinned) {
  return make_handle(pinned, "pinned", [&] { return tilemint_pinned_s{RawPinnedBuffer(Device(device), bytes)}; });
}

void tilemint_pinned_destroy(tilemint_pinned pinned) { delete pinned; }

void* tilemint_pinned_data(tilemint_pinned pinned) { return pinned == nullptr ? nullptr : pinned->pinned.data(); }

tilemint_status tilemint_allocator_set(const tilemint_allocator* allocator) {
  return guarded([&] {
    if (allocator == nullptr) return reset_allocator();
    set_allocator(read_allocator(read_options(allocator, "tilemint_allocator")));
  });
}

tilemint_status tilemint_framework_allocator_set(const tilemint_allocator* allocator,
                                                 tilemint_reclaim_callback reclaim) {
  return guarded([&] {
    if (allocator == nullptr) return set_framework_allocator(nullptr);
    const auto given = read_options(allocator, "tilemint_allocator");
    required(reclaim, "reclaim");
    set_framework_allocator(std::make_shared<const FrameworkAllocator>(
        FrameworkAllocator{read_allocator(given), [reclaim, user = given.user](Device device) {
                             run_signal_handlers();
                             reclaim(device.index(), user);
                           }}));
  });
}
