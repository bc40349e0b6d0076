// From a kernel to its cubin: the table in memory, then the cache on disk, then the compiler.
#pragma once

#include <algorithm>

#include "runtime/kernel_key.hpp"

namespace tilemint::runtime {

Variant variant_of(const detail::KernelState& kernel);

/// Whether kernels for this target use the sm_90a lowering, under the present settings.
bool uses_hopper(const Target& target);

/// The most blocks that a plan may put in a cluster. A small partition's multiprocessors may lie scattered over the
/// GPCs that clusters run in, so there it keeps to pairs, for which the driver promises room.
inline int max_cluster_size(const Target& target) {
  return std::min(target.sm_count >= 64 ? tile::abi::max_split : 2, target.cluster_blocks);
}

/// A cluster lies within one group of multiprocessors, and the groups differ in size, so wide clusters leave some idle.
inline std::int64_t usable_multiprocessors(const Target& target, int cluster) {
  constexpr std::array of_132{0, 132, 132, 117, 120, 110, 102, 105, 120};  // as the driver reports for an H200
  const int usable = target.sm_count * of_132.at(static_cast<std::size_t>(cluster)) / 132;
  return std::max(usable / cluster, 1) * std::int64_t{cluster};
}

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

/// What get_or_compile() has returned with this key.
const CompiledKernel& kernel_with_key(const std::string& key);

}  // namespace tilemint::runtime
