#pragma once

#include "tilemint/partition.hpp"

struct CUstream_st;

namespace tilemint {

class Event;

/// A stream that something else owns and keeps alive.
class TILEMINT_API StreamRef {
 public:
  /// Borrows a CUstream or cudaStream_t of `device`. Null is the legacy default stream. As in CUDA, that and the
  /// per-thread stream belong to whichever context is current at each call; if none of `device` is, to its primary one.
  explicit StreamRef(Device device, CUstream_st* handle);

  [[nodiscard]] CUstream_st* handle() const noexcept { return handle_; }
  [[nodiscard]] Device device() const noexcept { return device_; }
  /// The device's target, with the number of multiprocessors that this stream can use.
  [[nodiscard]] const Target& target() const noexcept;

  /// Waits for the work queued so far.
  void synchronize() const;
  /// Makes later work on this stream wait for the event's last record.
  void wait(const Event& event) const;
  /// Makes it wait for the work queued so far on another stream. In a capture, this forks or joins.
  void wait(StreamRef other) const;
  [[nodiscard]] bool is_capturing() const;

 private:
  friend class Stream;
  explicit StreamRef(Device device) : device_(device), target_(device.target()) {}

  Device device_;
  Target target_;
  CUstream_st* handle_ = nullptr;
};

/// Owns a stream, which does not synchronise with the legacy default stream. Queued work outlives it.
class TILEMINT_API Stream : public StreamRef {
 public:
  explicit Stream(Device device);
  explicit Stream(const Partition& partition);
  Stream(Stream&& other) noexcept;
  Stream& operator=(Stream&& other) noexcept;
  ~Stream();
};

}  // namespace tilemint
