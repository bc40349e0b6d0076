#include "workloads/kernel_problem.hpp"

#include "dispatch/problem.hpp"
#include "runtime/kernel_line.hpp"

namespace tilemint::workloads {
namespace {

class KernelProblem final : public detail::AnyProblem {
 public:
  explicit KernelProblem(runtime::KernelLine line) : line_(std::move(line)) {}

  [[nodiscard]] std::string line() const override { return line_.text; }
  [[nodiscard]] Needs needs(const Target& /*target*/) const override { return {line_.kernels}; }

  void load(StreamRef stream) const override {
    for (const Kernel& kernel : line_.kernels) kernel.prepare(stream.device());
  }

  [[nodiscard]] Trial run(StreamRef /*stream*/) const override {
    refuse("the line of {} has no launch arguments, so it can be compiled but not run", line_.kernels[0].name());
  }
  /// There is nothing to choose, and a recorded list should still be tuned as a whole.
  [[nodiscard]] Tuning tune(StreamRef /*stream*/, const TuneOptions& /*options*/) const override {
    return {line_.kernels[0].name(), "", ""};
  }

 private:
  runtime::KernelLine line_;
};

}  // namespace

Problem parse_kernel(const dispatch::Fields::Values& values) {
  return from_state<Problem>(std::make_shared<const KernelProblem>(runtime::read_kernel_line(values)));
}

}  // namespace tilemint::workloads
