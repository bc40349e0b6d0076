// Loads cubins and launches their kernels.
#pragma once

#include <string>
#include <string_view>

#include "tilemint/kernel.hpp"

struct CUfunc_st;
struct CUkern_st;
struct CUlib_st;

namespace tilemint::driver {

/// What a launch needs besides its arguments.
struct LaunchShape {
  Dim3 grid;
  Dim3 block;
  unsigned shared_bytes = 0;
  Dim3 cluster{1};
  bool dependent_launch = false;  ///< Programmatic dependent launch: it may start before the previous kernel ends.
  bool cooperative = false;

  [[nodiscard]] unsigned cluster_blocks() const { return cluster.x * cluster.y * cluster.z; }
};

/// A kernel loaded on one device. It stays loaded, since a captured graph may replay it at any time.
class Function {
 public:
  /// `cubin` must outlive it. Works during a capture. With `takes_shared_bytes`, a launch may ask for all there is.
  Function(Device device, std::string_view cubin, const std::string& symbol, bool takes_shared_bytes);

  /// Another kernel of the same cubin, which shares this one's variables.
  [[nodiscard]] Function sibling(const std::string& symbol) const;
  [[nodiscard]] std::string_view cubin() const { return cubin_; }

  /// Its address in the stream's context. The device's context must be current.
  [[nodiscard]] void* variable(StreamRef stream, const std::string& symbol) const;

  /// All but synchronizes_grid.
  [[nodiscard]] KernelAttributes attributes() const;
  void set_shared_carveout(int percent) const;
  /// The threads of the block with the highest occupancy.
  [[nodiscard]] unsigned best_block_size(std::size_t shared_bytes) const;
  /// The device's context must be current. `name` is for messages.
  [[nodiscard]] Occupancy occupancy(StreamRef stream, LaunchShape shape, std::string_view name) const;

  /// How many blocks of this shape the whole device runs at one time.
  [[nodiscard]] int resident_blocks(const LaunchShape& shape) const;

  /// The device's context must be current. `name` is for messages.
  void launch(StreamRef stream, const LaunchShape& shape, void** parameters, std::string_view name) const;

 private:
  void find_kernel(const std::string& symbol, bool takes_shared_bytes);
  [[nodiscard]] CUfunc_st* handle_for(StreamRef stream) const;
  [[nodiscard]] int attribute(int which) const;
  [[nodiscard]] Occupancy occupancy_in_context(const LaunchShape& shape, int multiprocessors) const;
  /// Throws if the kernel's own limits explain why the driver would refuse this shape.
  void check_shape(const LaunchShape& shape, std::string_view name) const;

  Device device_;
  std::string_view cubin_;
  CUlib_st* library_ = nullptr;
  CUkern_st* kernel_ = nullptr;
  CUfunc_st* in_primary_ = nullptr;
  unsigned long long primary_id_ = 0;
};

}  // namespace tilemint::driver
