#pragma once

#include <cstddef>
#include <string>

#include "tilemint/target.hpp"

namespace tilemint {

/// One GPU. The library works in its primary context, like the CUDA runtime, and every call leaves the calling
/// thread's current context as it found it.
class TILEMINT_API Device {
 public:
  /// Opens the driver on first use. Throws if there is no driver, or no such device.
  explicit Device(int index);

  /// Zero where there is no driver.
  static int count();

  [[nodiscard]] int index() const noexcept { return index_; }
  [[nodiscard]] const std::string& name() const;
  [[nodiscard]] const Target& target() const;
  [[nodiscard]] std::size_t memory_bytes() const;

  /// Waits for all work in the primary context, which it creates if need be.
  void synchronize() const;

  bool operator==(const Device&) const = default;

 private:
  int index_;
};

}  // namespace tilemint
