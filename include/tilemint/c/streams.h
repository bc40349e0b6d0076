/* Streams and events. Include tilemint/tilemint.h. */
#ifndef TILEMINT_C_STREAMS_H
#define TILEMINT_C_STREAMS_H

/* NOLINTBEGIN(modernize-*): this is C */
#include "tilemint/c/devices.h"

#ifdef __cplusplus
extern "C" {
#endif

typedef struct tilemint_stream_s* tilemint_stream;
typedef struct tilemint_event_s* tilemint_event;

TILEMINT_API tilemint_status tilemint_stream_create(int32_t device, tilemint_stream* stream);
TILEMINT_API tilemint_status tilemint_stream_create_on(tilemint_partition partition, tilemint_stream* stream);
/* Wraps a CUstream or cudaStream_t, which stays the caller's. Null is the legacy default stream, of the
   context that is current at each call. */
TILEMINT_API tilemint_status tilemint_stream_borrow(int32_t device, void* cuda_stream, tilemint_stream* stream);
/* Makes a borrowed handle wrap another stream, without allocating. No other thread may be using the handle. */
TILEMINT_API tilemint_status tilemint_stream_rebind(tilemint_stream stream, int32_t device, void* cuda_stream);
TILEMINT_API void tilemint_stream_destroy(tilemint_stream stream);
TILEMINT_API tilemint_status tilemint_stream_get_cuda(tilemint_stream stream, void** cuda_stream);
TILEMINT_API tilemint_status tilemint_stream_get_sm_count(tilemint_stream stream, int32_t* sm_count);
TILEMINT_API tilemint_status tilemint_stream_is_capturing(tilemint_stream stream, int32_t* is_capturing);
TILEMINT_API tilemint_status tilemint_stream_synchronize(tilemint_stream stream);
TILEMINT_API tilemint_status tilemint_stream_wait(tilemint_stream stream, tilemint_event event);
/* In a capture, this forks or joins. */
TILEMINT_API tilemint_status tilemint_stream_wait_stream(tilemint_stream stream, tilemint_stream other);

TILEMINT_API tilemint_status tilemint_event_create(int32_t device, tilemint_event* event);
TILEMINT_API void tilemint_event_destroy(tilemint_event event);
TILEMINT_API tilemint_status tilemint_event_record(tilemint_event event, tilemint_stream stream);
TILEMINT_API tilemint_status tilemint_event_synchronize(tilemint_event event);
TILEMINT_API tilemint_status tilemint_event_is_done(tilemint_event event, int32_t* is_done);
/* Waits for both events. */
TILEMINT_API tilemint_status tilemint_event_milliseconds_since(tilemint_event event, tilemint_event start,
                                                               double* milliseconds);

#ifdef __cplusplus
}
#endif
/* NOLINTEND(modernize-*) */

#endif
