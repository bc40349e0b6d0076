// The cache key of a kernel: see docs/caching.md.
#pragma once

#include "base/settings.hpp"
#include "compiler/nvrtc.hpp"
#include "runtime/compiled_kernel.hpp"
#include "runtime/state.hpp"

namespace tilemint::runtime {

/// The settings that change a kernel's code.
struct Variant {
  Lowering lowering = Lowering::native;
  bool debug = false;
  bool line_info = false;

  [[nodiscard]] std::size_t index() const {
    return 4 * static_cast<std::size_t>(lowering) + (line_info ? 2 : 0) + (debug ? 1 : 0);
  }
};

/// What a compile comes to, or would come to.
struct Inputs {
  compiler::Instance instance;
  std::vector<std::shared_ptr<compiler::Includes>> includes;  ///< The kernel's own, then those of each linked source.
};

/// All that is known before the compiler runs. It gives the first bytes of the key, and the entries that share those
/// have the manifests that give the rest.
class KernelRequest {
 public:
  KernelRequest(const detail::KernelState& kernel, const Target& target, Variant variant);

  [[nodiscard]] const detail::KernelState& kernel() const { return kernel_; }
  [[nodiscard]] const Target& target() const { return job_.target; }
  /// Without its text, its includes and the instance's options.
  [[nodiscard]] const compiler::Job& job() const { return job_; }
  [[nodiscard]] const compiler::Toolkit& toolkit(bool for_cuda_tile) const;

  [[nodiscard]] const cache::Prefix& prefix() const { return prefix_; }
  /// Stands for the kernel in locks.
  [[nodiscard]] Digest topic() const;

  /// From the preprocessor's outline, or a manifest's.
  [[nodiscard]] compiler::Instance instance(const compiler::Outline& outline) const;
  /// What the lookups of an earlier compile find now. Null if that cannot have been a compile of this kernel.
  [[nodiscard]] std::optional<Inputs> repeat(const Manifest& manifest) const;

  /// Its compiler part is zero if this process lacks the compilers.
  [[nodiscard]] cache::Key key(const Inputs& inputs) const;
  /// Kernels with the same one share their device variables.
  [[nodiscard]] Digest program(const Inputs& inputs) const;
  /// Among those, kernels with the same one are compiled alike.
  [[nodiscard]] Digest build(const Inputs& inputs) const;

 private:
  const detail::KernelState& kernel_;
  compiler::Job job_;
  Digest flags_;
  cache::Prefix prefix_{};
};

}  // namespace tilemint::runtime
