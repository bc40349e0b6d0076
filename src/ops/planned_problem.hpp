// The Problem and the tuning of an operation that has plans. See dispatch.hpp for what an `Op` is.
#pragma once

#include "ops/any_problem.hpp"
#include "ops/dispatch.hpp"
#include "runtime/tuner/tuner.hpp"

namespace tilemint::ops {

/// The Op also has run(problem, stream), which gives a Trial.
template <class Op>
class PlannedProblem final : public detail::AnyProblem {
 public:
  explicit PlannedProblem(const typename Op::Problem& problem) : problem_(problem) {}

  [[nodiscard]] const typename Op::Problem& problem() const { return problem_; }
  [[nodiscard]] std::string line() const override { return line_of(problem_); }

  [[nodiscard]] std::vector<Kernel> kernels(const Target& target) const override {
    std::vector<Kernel> all;
    if (problem_.is_empty()) return all;
    for (const auto& decision : Dispatch<Op>::possible(problem_, target))
      all.insert(all.end(), decision.kernels.begin(), decision.kernels.end());
    return all;
  }

  [[nodiscard]] std::size_t scratch_bytes(const Target& target) const override {
    std::size_t most = 0;
    if (problem_.is_empty()) return most;
    for (const auto& decision : Dispatch<Op>::possible(problem_, target))
      most = std::max(most, Op::scratch_bytes(problem_, decision.plan));
    return most;
  }

  void load(StreamRef stream) const override {
    if (!problem_.is_empty()) Dispatch<Op>::decide(stream, problem_, false);
  }

  [[nodiscard]] Trial run(StreamRef stream) const override { return Op::run(problem_, stream); }

  [[nodiscard]] Tuning tune(StreamRef stream, const TuneOptions& options) const override {
    return problem_.is_empty() ? AnyProblem::tune(stream, options) : Op::tune(stream, problem_, options);
  }

 private:
  typename Op::Problem problem_;
};

/// A `Rehearsal` makes random tensors for a problem, and has:
///
///   called()                                  The problem of a call with them.
///   slots()                                   For a Testbed. The written one is the output.
///   launch(plan, main, tensors, scratch)      With those in the place of its own.
///   is_right(plan, main, scratch)             By the reference in double precision, if there is one.
template <class Op, class Rehearsal>
Tuning tune_plans(StreamRef stream, const typename Op::Problem& problem, TuneOptions options, double tolerance) {
  constexpr std::size_t most_plans = 48;
  const auto plans = Dispatch<Op>::plans_to_try(problem, stream.target(), most_plans);
  std::optional<Rehearsal> rehearsal;
  std::optional<RawBuffer> room;
  const auto scratch = [&] { return Scratch{room->data(), room->bytes()}; };
  runtime::TuningTask task{
      .problem = line_of(problem),
      .source = runtime::templates_hash(),
      .configurations = {},
      .kernels = [&](std::size_t i) { return Op::kernels(problem, plans[i]); },
      .slots =
          [&] {
            std::size_t most = 0;
            for (const auto& plan : plans) most = std::max(most, Op::scratch_bytes(problem, plan));
            room.emplace(stream, most);
            const std::string called = line_of(rehearsal.emplace(problem, stream).called());
            if (called != line_of(problem))
              refuse("cannot tune '{}', since a call with such tensors is '{}'; tune that", line_of(problem), called);
            return rehearsal->slots();
          },
      .launch = [&](std::size_t i, const Kernel& main,
                    std::span<const Tensor> tensors) { rehearsal->launch(plans[i], main, tensors, scratch()); },
      .is_right = [&](std::size_t i, const Kernel& main) { return rehearsal->is_right(plans[i], main, scratch()); },
      .written = problem.out,
      .is_problem_line = true};
  for (const auto& plan : plans) task.configurations.push_back(Op::spell(plan));
  options.tolerance = options.tolerance.value_or(tolerance);
  return runtime::autotune(stream, task, options);
}

}  // namespace tilemint::ops
