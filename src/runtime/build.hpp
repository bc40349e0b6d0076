// From a kernel to its cubin: the table in memory, then the cache on disk, then the compiler.
#pragma once

#include <algorithm>

#include "compiler/toolkit.hpp"
#include "runtime/built.hpp"
#include "runtime/state.hpp"

namespace tilemint::runtime {

/// The settings that change a kernel's code.
struct Variant {
  bool portable = false;
  bool debug = false;
  bool line_info = false;

  [[nodiscard]] std::size_t index() const { return (line_info ? 4 : 0) + (portable ? 2 : 0) + (debug ? 1 : 0); }
};

Variant variant_of(const detail::KernelState& kernel);

/// Whether kernels for this target use the sm_90a lowering, under the present settings.
bool uses_hopper(const Target& target);

const compiler::Toolkit& toolkit_for(const detail::KernelState& kernel);

/// The most blocks that a plan may put in a cluster. A small partition's multiprocessors may lie scattered over the
/// GPCs that clusters run in, so there it keeps to pairs, for which the driver promises room.
inline int widest_cluster(const Target& target) {
  return std::min(target.sm_count >= 64 ? tile::abi::max_split : 2, target.cluster_blocks);
}

/// While it lives, the kernels that this thread builds are for this problem line, which must outlive it.
class Purpose {
 public:
  explicit Purpose(std::string_view problem, const Target& target = {});
  Purpose(const Purpose&) = delete;
  Purpose& operator=(const Purpose&) = delete;
  ~Purpose();

  std::string_view problem;
  Target target;  ///< That of the plan, whose multiprocessors may be fewer than the device's.

 private:
  const Purpose* outer_;
};

/// The result stays valid for good. Sets `compiled` if this very call ran the compiler.
const Built& build(const detail::KernelState& kernel, const Target& target, Variant variant, bool& compiled);

/// What build() has given under this key of its own.
const Built& built_before(const std::string& key);

}  // namespace tilemint::runtime
