// What each operation's Problem::run is made of.
#pragma once

#include <functional>
#include <vector>

#include "tilemint/buffer.hpp"

namespace tilemint::ops {

/// Float elements on the device, with a copy on the host.
class Sample {
 public:
  /// It starts poisoned: filled with NaN, which an output must then lose.
  Sample(StreamRef stream, DType dtype, std::int64_t count);

  void poison();
  /// Fills it with values that are near normally distributed, and depend only on the seed.
  void randomize(std::uint64_t seed, double deviation);
  /// Waits for the stream, and refreshes the copy on the host.
  void download();

  [[nodiscard]] std::byte* data() const { return static_cast<std::byte*>(device_.data()); }
  /// The element `offset` elements after a device address in this sample, as the host's copy has it.
  [[nodiscard]] double at(const void* address, std::int64_t offset) const;
  /// How many elements of the host's copy have lost their first NaN.
  [[nodiscard]] std::int64_t count_written() const;

 private:
  DType dtype_;
  RawBuffer device_;
  std::vector<std::byte> host_;
};

/// The median of the GPU's time for one call, in milliseconds.
double time_calls(StreamRef stream, const std::function<void()>& call);

}  // namespace tilemint::ops
