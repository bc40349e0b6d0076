#pragma once

#include "driver/function.hpp"
#include "runtime/kernel_cache.hpp"

namespace tilemint::runtime {

struct Program;
struct SharedVariable;

/// A kernel's own copy of a variable that lives in another kernel's module.
struct Mirror {
  const SharedVariable* home;
  std::string symbol;
};

/// A kernel that is ready to launch on one device.
struct Loaded {
  std::string name;
  const CompiledKernel& code;
  const tile::abi::Description& description;
  driver::Function function;
  driver::LaunchShape shape;   ///< A tile kernel's, on as many blocks as the whole device runs at one time.
  Program* program = nullptr;  ///< Null if its source has no device variables.
  std::vector<Mirror> mirrors{};
};

/// Compiles and loads if need be; later calls take no lock. The result stays valid for good.
const Loaded& load(const Kernel& kernel, Device device);
bool is_loaded(const Kernel& kernel, Device device);

/// Kernel::launch, for one that a warm-up need not compile.
const Loaded& launch_unrecorded(const Kernel& kernel, StreamRef stream, std::span<const Argument> arguments,
                                const LaunchOptions& options);

}  // namespace tilemint::runtime
