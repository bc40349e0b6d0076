// From a kernel to its cubin: the table in memory, then the cache on disk, then the compiler.
#pragma once

#include "runtime/kernel_key.hpp"

namespace tilemint::runtime {

Variant variant_of(const detail::KernelState& kernel);

/// While it lives, the kernels that this thread compiles are for this problem line, which must outlive it.
class ProblemScope {
 public:
  explicit ProblemScope(std::string_view problem, const Target& target = {});
  ProblemScope(const ProblemScope&) = delete;
  ProblemScope& operator=(const ProblemScope&) = delete;
  ~ProblemScope();

  std::string_view problem;
  Target target;  ///< That of the plan, whose multiprocessors may be fewer than the device's.

 private:
  const ProblemScope* outer_;
};

/// The result stays valid for good. Sets `compiled` if this very call ran the compiler.
const CompiledKernel& get_or_compile(const detail::KernelState& kernel, const Target& target, Variant variant,
                                     bool& compiled);

/// The GPU's own; or that of a family that has it, as sm_100f has sm_103a, if only that one's cubin is at hand.
Target target_to_load(const detail::KernelState& kernel, const Target& gpu, Variant variant);

/// What get_or_compile() has returned with this key.
const CompiledKernel& kernel_with_key(const std::string& key);

}  // namespace tilemint::runtime
