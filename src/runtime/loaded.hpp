#pragma once

#include "driver/function.hpp"
#include "runtime/kernel_cache.hpp"

namespace tilemint::runtime {

/// A kernel that is ready to launch on one device.
struct Loaded {
  std::string name;
  const tile::abi::Description& description;
  driver::Function function;
  driver::LaunchShape shape;  ///< A tile kernel's, on as many blocks as the whole device runs at one time.
  bool is_cuda_tile = false;
};

/// Compiles and loads if need be; later calls take no lock. The result stays valid for good.
const Loaded& load(const Kernel& kernel, Device device);
bool is_loaded(const Kernel& kernel, Device device);

}  // namespace tilemint::runtime
