// Devices, streams, events and memory.
#include "capi/boundary.hpp"

using namespace tilemint;
using namespace tilemint::capi;

struct tilemint_event_s {
  Event event;
};

struct tilemint_buffer_s {
  RawBuffer buffer;
};

int32_t tilemint_device_count() {
  int count = 0;
  guarded([&] { count = Device::count(); });
  return count;
}

tilemint_status tilemint_device_get_info(int32_t device, tilemint_device_info* info) {
  return guarded([&] {
    const Device gpu(device);
    write_result(required(info, "info"),
                 {0, gpu.name().c_str(), gpu.target().capability, gpu.target().sm_count, gpu.memory_bytes()},
                 "tilemint_device_info");
  });
}

tilemint_status tilemint_stream_create(int32_t device, tilemint_stream* stream) {
  return guarded([&] {
    tilemint_stream& result = required(stream, "stream");
    Stream owned{Device(device)};
    const StreamRef borrowed = owned;  // NOLINT(cppcoreguidelines-slicing)
    result = new tilemint_stream_s{std::move(owned), borrowed};
  });
}

tilemint_status tilemint_stream_borrow(int32_t device, void* cuda_stream, tilemint_stream* stream) {
  return guarded([&] {
    tilemint_stream& result = required(stream, "stream");
    result = new tilemint_stream_s{std::nullopt, StreamRef(Device(device), static_cast<CUstream_st*>(cuda_stream))};
  });
}

void tilemint_stream_destroy(tilemint_stream stream) { delete stream; }

tilemint_status tilemint_stream_get_cuda(tilemint_stream stream, void** cuda_stream) {
  return guarded([&] { required(cuda_stream, "cuda_stream") = required(stream, "stream").stream.handle(); });
}

tilemint_status tilemint_stream_synchronize(tilemint_stream stream) {
  return guarded([&] { required(stream, "stream").stream.synchronize(); });
}

tilemint_status tilemint_stream_wait(tilemint_stream stream, tilemint_event event) {
  return guarded([&] { required(stream, "stream").stream.wait(required(event, "event").event); });
}

tilemint_status tilemint_event_create(int32_t device, tilemint_event* event) {
  return guarded([&] {
    tilemint_event& result = required(event, "event");
    result = new tilemint_event_s{Event(Device(device))};
  });
}

void tilemint_event_destroy(tilemint_event event) { delete event; }

tilemint_status tilemint_event_record(tilemint_event event, tilemint_stream stream) {
  return guarded([&] { required(event, "event").event.record(required(stream, "stream").stream); });
}

tilemint_status tilemint_event_synchronize(tilemint_event event) {
  return guarded([&] { required(event, "event").event.synchronize(); });
}

tilemint_status tilemint_event_elapsed(tilemint_event start, tilemint_event end, double* milliseconds) {
  return guarded([&] {
    required(milliseconds, "milliseconds") = required(end, "end").event.since(required(start, "start").event).count();
  });
}

tilemint_status tilemint_buffer_create(tilemint_stream stream, size_t bytes, tilemint_buffer* buffer) {
  return guarded([&] {
    tilemint_buffer& result = required(buffer, "buffer");
    result = new tilemint_buffer_s{RawBuffer(required(stream, "stream").stream, bytes)};
  });
}

void tilemint_buffer_destroy(tilemint_buffer buffer) { delete buffer; }

void* tilemint_buffer_data(tilemint_buffer buffer) { return buffer == nullptr ? nullptr : buffer->buffer.data(); }

tilemint_status tilemint_copy(tilemint_stream stream, void* to, const void* from, size_t bytes) {
  return guarded([&] { copy_bytes(required(stream, "stream").stream, to, from, bytes); });
}

tilemint_status tilemint_fill(tilemint_stream stream, void* to, size_t count, const void* value, size_t value_bytes) {
  return guarded([&] { fill_bytes(required(stream, "stream").stream, to, count, value, value_bytes); });
}
