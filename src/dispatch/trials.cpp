// Runs and tunes a problem on the random tensors of its reference.
#include "dispatch/sample.hpp"
#include "dispatch/tuning_inputs.hpp"
#include "runtime/tuner/tuner.hpp"

namespace tilemint::dispatch {
namespace {

constexpr std::size_t max_tuned_plans = 48;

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
  const std::vector<std::any> all = plans_to_try(*this, target, max_tuned_plans);
  if (all.empty()) return {line(), "the only plan", "the only plan"};
  std::optional<TuningInputs> inputs;
  runtime::TuningTask task{
      .problem = line(),
      .source = runtime::templates_hash(),
      .configurations = {},
      .kernels = [&](std::size_t i) { return footprint(all[i], target).kernels(); },
      .slots = [&] { return inputs.emplace(stream, *this, all).slots(); },
      .launch = [&](std::size_t i, const Kernel& main,
                    std::span<const Tensor> tensors) { inputs->launch(all[i], &main, tensors); },
      .is_right = [&](std::size_t i, const Kernel& main) { return inputs->is_right(all[i], &main); },
      .written = output_type(),
      .is_problem_line = true};
  for (const std::any& plan : all) task.configurations.push_back(name_of(plan));
  TuneOptions chosen = options;
  if (!chosen.tolerance) chosen.tolerance = tolerance();
  return runtime::autotune(stream, task, chosen);
}

}  // namespace tilemint::dispatch
