// Loads cubins and launches their kernels.
#pragma once

#include <string>
#include <string_view>

#include "tilemint/kernel.hpp"

struct CUfunc_st;
struct CUkern_st;

namespace tilemint::driver {

/// What a launch needs besides its arguments.
struct LaunchShape {
  Dim3 grid;
  Dim3 block;
  unsigned shared_bytes = 0;
  unsigned cluster = 1;
  bool dependent_launch = false;  ///< Programmatic dependent launch: it may start before the previous kernel ends.
};

/// A kernel loaded on one device. It stays loaded, since a captured graph may replay it at any time.
class Function {
 public:
  /// `cubin` must outlive it. Works during a capture. With `takes_shared_bytes`, a launch may ask for all there is.
  Function(Device device, std::string_view cubin, const std::string& symbol, bool takes_shared_bytes);

  /// How many blocks of this shape the whole device runs at one time.
  [[nodiscard]] int resident_blocks(const LaunchShape& shape) const;

  /// The device's context must be current. `name` is for messages.
  void launch(StreamRef stream, const LaunchShape& shape, void** parameters, std::string_view name) const;

 private:
  [[nodiscard]] CUfunc_st* handle_for(StreamRef stream) const;

  Device device_;
  CUkern_st* kernel_ = nullptr;
  CUfunc_st* in_primary_ = nullptr;
  unsigned long long primary_id_ = 0;
};

}  // namespace tilemint::driver
