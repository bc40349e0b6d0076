// Runs and tunes a problem on the random tensors of its reference.
#include "dispatch/choice.hpp"
#include "dispatch/sample.hpp"
#include "runtime/tuner/tuner.hpp"

namespace tilemint::dispatch {
namespace {

constexpr std::size_t max_tuned_plans = 48;

/// The default, then the most promising of the others. None if the problem is not tuned.
std::vector<std::any> plans_to_try(const SingleProblem& problem, const Target& target) {
  std::vector<std::any> plans = problem.ranked_plans(target, {Search::wide});
  if (plans.empty()) return plans;
  plans.resize(std::min(plans.size(), max_tuned_plans));
  const std::any usual = problem.default_plan(target);
  std::erase_if(plans,
                [&, name = problem.name_of(usual)](const std::any& plan) { return problem.name_of(plan) == name; });
  plans.insert(plans.begin(), usual);
  return plans;
}

/// The tensors and the scratch on which the tuner launches a problem's plans.
class TuningInputs {
 public:
  TuningInputs(StreamRef stream, const SingleProblem& problem, std::size_t scratch_bytes)
      : stream_(stream), problem_(problem), scratch_(stream, scratch_bytes) {
    const std::unique_ptr<SingleProblem> wanted = problem.for_tuning();
    reference_ = wanted->reference(stream);
    reference_->with_call([&](const Signature& call, const SingleProblem& called, const Enqueue& /*enqueue*/) {
      if (called.line() != wanted->line())
        refuse("cannot tune '{}', since a call with such tensors is '{}'; tune that", problem.line(), called.line());
      for (const CallTensor& one : call.tensors()) slots_.push_back({*one.tensor, one.use == Use::write});
    });
  }

  [[nodiscard]] const std::vector<runtime::Testbed::Slot>& slots() const { return slots_; }

  /// With these in the place of its own tensors, unless there are none.
  void launch(const std::any& plan, const Kernel& main, std::span<const Tensor> tensors) {
    const Choice choice = choice_of(stream_, problem_, plan, &main);
    const Scratch scratch{scratch_.data(), scratch_.bytes()};
    std::vector<void*> addresses;
    for (const Tensor& tensor : tensors) addresses.push_back(tensor.data());
    reference_->with_call([&](const Signature& call, const SingleProblem& /*called*/, const Enqueue& enqueue) {
      Replay replay(call, scratch, 0);
      Launches launches(stream_, choice.kernels, scratch, replay, false);
      enqueue(plan, launches);
      if (!tensors.empty()) replay.move_to(addresses, scratch.data);
      replay.queue(stream_);
    });
  }

  bool is_right(const std::any& plan, const Kernel& main) {
    if (problem_.has_user_code()) return true;
    reference_->poison();
    launch(plan, main, {});
    return reference_->error(false) <= 1;
  }

 private:
  StreamRef stream_;
  const SingleProblem& problem_;
  RawBuffer scratch_;
  std::unique_ptr<AnyReference> reference_;
  std::vector<runtime::Testbed::Slot> slots_;
};

}  // namespace

Trial SingleProblem::run(StreamRef stream) const {
  if (has_user_code()) refuse("a problem with your own code can be compiled, but there is no reference to check it by");
  const std::unique_ptr<AnyReference> sample = reference(stream);
  Trial trial = time_and_check(
      stream, [&] { sample->run(); }, [&] { return sample->error(true); });
  sample->with_call([&](const Signature& call, const SingleProblem& /*called*/, const Enqueue& /*enqueue*/) {
    for (const CallTensor& one : call.tensors()) trial.bytes += bytes_of(*one.tensor);
  });
  sample->count_work(trial);
  return trial;
}

Tuning SingleProblem::tune(StreamRef stream, const TuneOptions& options) const {
  const Target& target = stream.target();
  const std::vector<std::any> all = is_empty() ? std::vector<std::any>{} : plans_to_try(*this, target);
  if (all.empty()) return {line(), "the only plan", "the only plan"};
  std::optional<TuningInputs> inputs;
  runtime::TuningTask task{
      .problem = line(),
      .source = runtime::templates_hash(),
      .configurations = {},
      .kernels = [&](std::size_t i) { return footprint(all[i], target).kernels(); },
      .slots =
          [&] {
            std::size_t most = 0;
            for (const std::any& plan : all) most = std::max(most, footprint(plan, target).scratch_bytes);
            return inputs.emplace(stream, *this, most).slots();
          },
      .launch = [&](std::size_t i, const Kernel& main,
                    std::span<const Tensor> tensors) { inputs->launch(all[i], main, tensors); },
      .is_right = [&](std::size_t i, const Kernel& main) { return inputs->is_right(all[i], main); },
      .written = output_type(),
      .is_problem_line = true};
  for (const std::any& plan : all) task.configurations.push_back(name_of(plan));
  TuneOptions chosen = options;
  if (!chosen.tolerance) chosen.tolerance = tolerance();
  return runtime::autotune(stream, task, chosen);
}

}  // namespace tilemint::dispatch
