#pragma once

#include <utility>

#include "tilemint/device.hpp"

struct CUgreenCtx_st;

namespace tilemint {

/// Some of a GPU's multiprocessors: a green context. Work on its streams runs only there, and is planned for them.
/// It shares memory, events and kernels with the whole device. It lasts as long as the process, and an equal split
/// returns it again.
class TILEMINT_API Partition {
 public:
  /// A part with at least `sm_count` multiprocessors, and the rest. The driver rounds up, from sm_90 on to a multiple
  /// of 8. Throws unless some are left.
  static std::pair<Partition, Partition> split(Device device, int sm_count);
  /// The same for a partition's own multiprocessors.
  static std::pair<Partition, Partition> split(const Partition& whole, int sm_count);

  [[nodiscard]] Device device() const noexcept { return device_; }
  [[nodiscard]] int sm_count() const noexcept { return sm_count_; }
  [[nodiscard]] CUgreenCtx_st* handle() const noexcept { return handle_; }

 private:
  Partition(Device device, CUgreenCtx_st* handle, int sm_count)
      : device_(device), sm_count_(sm_count), handle_(handle) {}

  Device device_;
  int sm_count_;
  CUgreenCtx_st* handle_;  ///< Within split(), null stands for the whole device.
};

}  // namespace tilemint
