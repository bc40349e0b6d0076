// From a kernel to its cubin: the table in memory, then the cache on disk, then the compiler.
#pragma once

#include "cache/entry.hpp"
#include "compiler/cubin.hpp"
#include "runtime/state.hpp"
#include "tile/core/description.cuh"

namespace tilemint::runtime {

/// The settings that change a kernel's code.
struct Variant {
  bool portable = false;
  bool debug = false;

  [[nodiscard]] std::size_t index() const { return (portable ? 2 : 0) + (debug ? 1 : 0); }
};

Variant variant_of(const detail::KernelState& kernel);

/// Whether kernels for this target use the sm_90a lowering, under the present settings.
bool uses_hopper(const Target& target);

struct Built {
  cache::Key key;
  tile::abi::Description description{};
  compiler::Usage usage;
  std::string symbol;
  std::string log;
  std::string cubin;
};

/// The result stays valid for good. Sets `compiled` if this very call ran the compiler.
const Built& build(const detail::KernelState& kernel, const Target& target, Variant variant, bool& compiled);

}  // namespace tilemint::runtime
