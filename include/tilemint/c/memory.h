/* Pools, buffers and the source of scratch. Include tilemint/tilemint.h. */
#ifndef TILEMINT_C_MEMORY_H
#define TILEMINT_C_MEMORY_H

/* NOLINTBEGIN(modernize-*): this is C */
#include "tilemint/c/streams.h"
#include "tilemint/c/tensor.h"

#ifdef __cplusplus
extern "C" {
#endif

typedef struct tilemint_buffer_s* tilemint_buffer;
typedef struct tilemint_pool_s* tilemint_pool;
typedef struct tilemint_pinned_s* tilemint_pinned;

typedef struct tilemint_pool_properties {
  size_t struct_size;
  const size_t* release_threshold; /* null for 256 MiB */
  size_t max_bytes;
  int64_t no_reuse_after_events;
  int64_t no_reuse_when_done;
  int64_t no_reuse_by_waiting;
} tilemint_pool_properties;

typedef struct tilemint_pool_info {
  size_t struct_size;
  int64_t device;
  int64_t reuse_after_events;
  int64_t reuse_when_done;
  int64_t reuse_by_waiting;
  size_t release_threshold;
  size_t max_bytes;
  size_t used_bytes;
  size_t reserved_bytes;
  size_t peak_used_bytes;
  size_t peak_reserved_bytes;
} tilemint_pool_info;

TILEMINT_API tilemint_status tilemint_pool_create(int32_t device, const tilemint_pool_properties* properties,
                                                  tilemint_pool* pool);
TILEMINT_API tilemint_status tilemint_pool_create_like(tilemint_pool other, tilemint_pool* pool);
/* Wraps a CUmemoryPool or cudaMemPool_t, which stays the caller's. Null is the library's own pool. */
TILEMINT_API tilemint_status tilemint_pool_borrow(int32_t device, void* cuda_pool, tilemint_pool* pool);
/* Its buffers may outlive it. */
TILEMINT_API void tilemint_pool_destroy(tilemint_pool pool);
TILEMINT_API tilemint_status tilemint_pool_get_cuda(tilemint_pool pool, void** cuda_pool);
TILEMINT_API tilemint_status tilemint_pool_get_info(tilemint_pool pool, tilemint_pool_info* info);
TILEMINT_API tilemint_status tilemint_pool_set_release_threshold(tilemint_pool pool, size_t bytes);
TILEMINT_API tilemint_status tilemint_pool_trim(tilemint_pool pool, size_t kept_bytes);

/* Allocated and freed in the order of the stream. It keeps a stream of the library's alive; a borrowed one must outlive
 * it. */
TILEMINT_API tilemint_status tilemint_buffer_create(tilemint_stream stream, size_t bytes, tilemint_buffer* buffer);
TILEMINT_API tilemint_status tilemint_buffer_create_from(tilemint_stream stream, tilemint_pool pool, size_t bytes,
                                                         tilemint_buffer* buffer);
/* Makes its free also follow the work that another stream has by then, such as that of a DLPack consumer. It keeps a
 * stream of the library's alive; a borrowed one must outlive the memory. */
TILEMINT_API tilemint_status tilemint_buffer_record_stream(tilemint_buffer buffer, tilemint_stream stream);
TILEMINT_API void tilemint_buffer_destroy(tilemint_buffer buffer);
/* Null for a null handle, or a buffer of no bytes. */
TILEMINT_API void* tilemint_buffer_data(tilemint_buffer buffer);

struct DLManagedTensor;
struct DLManagedTensorVersioned;
/* Gives a view within the buffer to another library. The memory lasts until the receiver has called the deleter too. */
TILEMINT_API tilemint_status tilemint_buffer_to_dlpack(tilemint_buffer buffer, const tilemint_tensor* view,
                                                       struct DLManagedTensorVersioned** managed);
TILEMINT_API tilemint_status tilemint_buffer_to_legacy_dlpack(tilemint_buffer buffer, const tilemint_tensor* view,
                                                              struct DLManagedTensor** managed);

/* Page-locked host memory. */
TILEMINT_API tilemint_status tilemint_pinned_create(int32_t device, size_t bytes, tilemint_pinned* pinned);
TILEMINT_API void tilemint_pinned_destroy(tilemint_pinned pinned);
TILEMINT_API void* tilemint_pinned_data(tilemint_pinned pinned);

typedef void* (*tilemint_allocate_callback)(int32_t device, void* cuda_stream, size_t bytes, void* user);
typedef void (*tilemint_release_callback)(int32_t device, void* cuda_stream, void* data, size_t bytes, void* user);

/* Where calls get their scratch; see tilemint/allocator.hpp. The streams are CUstreams. */
typedef struct tilemint_allocator {
  size_t struct_size;
  tilemint_allocate_callback allocate;
  tilemint_release_callback release;
  void* user;
} tilemint_allocator;

/* Null goes back to the library's own pool. Calls under way still use the one before. */
TILEMINT_API tilemint_status tilemint_allocator_set(const tilemint_allocator* allocator);

typedef void (*tilemint_reclaim_callback)(int32_t device, void* user);

/* For language bindings: the caching allocator of a framework that shares the process. There is one for the process,
 * and it serves only the threads that have called this. It gives their scratch while tilemint_allocator_set has set
 * none. When one of them finds the device out of memory, `reclaim` is asked to give cached memory back to the driver.
 * A null `allocator` removes it for every thread. */
TILEMINT_API tilemint_status tilemint_framework_allocator_set(const tilemint_allocator* allocator,
                                                              tilemint_reclaim_callback reclaim);

#ifdef __cplusplus
}
#endif
/* NOLINTEND(modernize-*) */

#endif
