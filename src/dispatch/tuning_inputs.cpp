#include "dispatch/tuning_inputs.hpp"

#include "dispatch/choice.hpp"
#include "driver/device_fault.hpp"

namespace tilemint::dispatch {
namespace {

std::size_t most_scratch_bytes(const SingleProblem& problem, std::span<const std::any> plans, const Target& target) {
  std::size_t most = 0;
  for (const std::any& plan : plans) most = std::max(most, problem.footprint(plan, target).scratch_bytes);
  return most;
}

}  // namespace

std::vector<std::any> plans_to_try(const SingleProblem& problem, const Target& target, std::size_t most) {
  if (problem.is_empty()) return {};
  std::vector<std::any> plans = problem.ranked_plans(target, {Search::wide});
  if (plans.empty()) return plans;
  plans.resize(std::min(plans.size(), most));
  const std::any usual = problem.default_plan(target);
  std::erase_if(plans,
                [&, name = problem.name_of(usual)](const std::any& plan) { return problem.name_of(plan) == name; });
  plans.insert(plans.begin(), usual);
  return plans;
}

TuningInputs::TuningInputs(StreamRef stream, const SingleProblem& problem, std::span<const std::any> plans)
    : stream_(stream), problem_(problem), scratch_(stream, most_scratch_bytes(problem, plans, stream.target())) {
  const std::unique_ptr<SingleProblem> wanted = problem.for_tuning();
  reference_ = wanted->reference(stream);
  reference_->with_call([&](const Signature& call, const SingleProblem& called, const Enqueue& /*enqueue*/) {
    if (called.line() != wanted->line())
      refuse("cannot tune '{}', since a call with such tensors is '{}'; tune that", problem.line(), called.line());
    for (const CallTensor& one : call.tensors()) slots_.push_back({*one.tensor, one.use == Use::write});
  });
}

void TuningInputs::launch(const std::any& plan, const Kernel* main, std::span<const Tensor> tensors) {
  const driver::CallScope scope(stream_.device());
  const Choice choice = choice_of(stream_, problem_, plan, main);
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

bool TuningInputs::is_right(const std::any& plan, const Kernel* main) {
  if (problem_.has_user_code()) return true;
  reference_->poison();
  launch(plan, main, {});
  return reference_->error(false) <= 1;
}

}  // namespace tilemint::dispatch
