// The tensors and the scratch on which a problem's plans are tried.
#pragma once

#include "dispatch/problem.hpp"
#include "runtime/tuner/testbed.hpp"

namespace tilemint::dispatch {

/// The default, then up to `most` of the most promising others. None if the problem is empty, or is not tuned.
std::vector<std::any> plans_to_try(const SingleProblem& problem, const Target& target, std::size_t most);

class TuningInputs {
 public:
  TuningInputs(StreamRef stream, const SingleProblem& problem, std::span<const std::any> plans);

  [[nodiscard]] const std::vector<runtime::Testbed::Slot>& slots() const { return slots_; }

  /// With these in the place of its own tensors, unless there are none. `main` may replace the plan's main kernel.
  void launch(const std::any& plan, const Kernel* main, std::span<const Tensor> tensors);
  /// By the reference, if the problem has one.
  bool is_right(const std::any& plan, const Kernel* main);

 private:
  StreamRef stream_;
  const SingleProblem& problem_;
  RawBuffer scratch_;
  std::unique_ptr<AnyReference> reference_;
  std::vector<runtime::Testbed::Slot> slots_;
};

}  // namespace tilemint::dispatch
