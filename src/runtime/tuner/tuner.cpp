#include "runtime/tuner/tuner.hpp"

#include <algorithm>
#include <cmath>
#include <mutex>

#include "base/access.hpp"
#include "base/counters.hpp"
#include "base/immortal.hpp"
#include "base/log.hpp"
#include "base/once_table.hpp"
#include "base/os/interrupt.hpp"
#include "base/os/parallel.hpp"
#include "base/profiler.hpp"
#include "compiler/toolkit.hpp"
#include "driver/device_fault.hpp"
#include "runtime/kernel_cache.hpp"
#include "runtime/layers.hpp"
#include "runtime/loaded.hpp"

namespace tilemint::runtime {
namespace {

class GpuEvaluator final : public Evaluator {
 public:
  GpuEvaluator(StreamRef stream, const TuningTask& task, const SearchSpace& space, std::optional<double> tolerance)
      : stream_(stream), task_(task), space_(space), tolerance_(tolerance) {}

  void prepare(Candidate one) override {
    const ProblemScope problem_scope(task_.is_problem_line ? std::string_view(task_.problem) : "");
    for (const Kernel& kernel : kernels_of(one)) kernel.prepare(stream_.device());
    if (one != Candidate{}) return;
    Testbed::prepare(stream_.device(), {});
    Testbed::prepare(stream_.device(), task_.written);
  }

  std::string check(Candidate one) override {
    if (!testbed_) testbed_.emplace(stream_, task_.slots(), tolerance_).record_reference(launch_of(one));
    return testbed_->check(launch_of(one));
  }

  double time(Candidate one) override { return testbed_->time(launch_of(one)); }

  std::string verify(Candidate one) override {
    const bool is_right = !task_.is_right || task_.is_right(one.configuration, kernels_of(one)[0]);
    return is_right ? "" : "differs from the reference in double precision";
  }

 private:
  const std::vector<Kernel>& kernels_of(Candidate one) {
    return kernels_.get(one, [&] {
      std::vector<Kernel> kernels = task_.kernels(one.configuration);
      kernels[0] = with_flags(kernels[0], space_.flags[one.flags]);
      return kernels;
    });
  }

  Testbed::Launch launch_of(Candidate one) {
    return [this, one, &main = kernels_of(one)[0]](std::span<const Tensor> tensors) {
      task_.launch(one.configuration, main, tensors);
    };
  }

  StreamRef stream_;
  const TuningTask& task_;
  const SearchSpace& space_;
  std::optional<double> tolerance_;
  OnceTable<Candidate, std::vector<Kernel>> kernels_;
  std::optional<Testbed> testbed_;
};

Tuning report(const Tuning& counts, const std::string& problem, const cache::Run& run) {
  const auto time_of = [&](const std::string& name) {
    return run.timings.contains(name) ? run.timings.at(name).microseconds : 0;
  };
  return {problem, run.best, run.baseline, time_of(run.best), time_of(run.baseline), counts.tried, counts.rejected};
}

void check_options(StreamRef stream, const TuneOptions& options) {
  if (!(options.seconds.value_or(0) >= 0 && options.seconds.value_or(0) <= 1e6))
    refuse("tune: the budget is {} seconds, but must be from 0 to 1000000", *options.seconds);
  if (!(options.tolerance.value_or(0) >= 0) || std::isinf(options.tolerance.value_or(0)))
    refuse("tune: the tolerance is {}, but must be a number from 0", *options.tolerance);
  if (stream.is_capturing()) refuse("tune: the stream is being captured, so nothing can be timed on it");
}

}  // namespace

Tuning autotune(StreamRef stream, const TuningTask& task, const TuneOptions& options) {
  check_options(stream, options);
  const double seconds = options.seconds.value_or(settings().tune_time);
  struct OneAtATime : InterruptibleMutex {};
  const std::lock_guard lock(immortal<OneAtATime>());
  cache::Record record = empty_record(task.problem, stream.target());
  cache::Run run = empty_run(stream.device(), task.source, task.own);
  const cache::ProcessLock search_lock = writable_store().folder().lock_for(
      Digest::of(record.file_name() + run.gpu), cache::Seconds(seconds + settings().cache_wait));
  record = load_record(std::move(record), true);
  if (const cache::Run* const stored = nearest_run(record, run); stored != nullptr && stored->has_key_of(run)) {
    run = *stored;
    if (options.follow_setting) return report({}, task.problem, run);
  }

  const ProfilerRange range("tune " + task.problem);
  const driver::CallScope scope(stream.device());
  const driver::RelaxedCapture relaxed;  // another thread may be capturing
  SearchSpace space{task.configurations,
                    flags_to_try(task.own != nullptr && load(*task.own, stream.device()).code.is_cuda_tile)};
  if (const auto choice = choice_of(record, run);
      choice && std::ranges::count(space.flags, choice->flags.name, &Flags::name) == 0)
    space.flags.push_back(choice->flags);
  GpuEvaluator evaluator(stream, task, space, options.tolerance);
  const Tuning counts = search(space, evaluator, run, seconds);
  Tuning tuning = report(counts, task.problem, run);
  if (tuning.tried == 0) return tuning;

  ++live_counters.tunings;
  const auto now = std::chrono::system_clock::now().time_since_epoch() / std::chrono::milliseconds(1);
  run.time = std::max<std::int64_t>(now, std::min(run.time, INT64_MAX - 1) + 1);
  cache::Record news = empty_record(task.problem, stream.target());
  news.runs = {run};
  for (const Flags& flags : space.flags) {
    if (!flags.controls.empty() && run.best.ends_with(flags.name)) news.controls[flags.name] = flags.controls;
  }
  record.merge(news);
  save_record(record);
  log(LogLevel::info, "tuned {}: {} in {:.1f} us, the default in {:.1f} us; {} tried, {} rejected", task.problem,
      tuning.best_choice, tuning.best_us, tuning.default_us, tuning.tried, tuning.rejected);
  return tuning;
}

bool tunes_at_first_use(StreamRef stream) {
  const Settings& now = settings();
  return now.tune == Tune::on && now.jit != Jit::off && compiler::toolkit().nvrtc && !stream.is_capturing();
}

std::optional<Choice> stored_choice(StreamRef stream, const std::string& problem, const std::string& source) {
  if (settings().tune == Tune::off) return std::nullopt;
  const cache::Record record = load_record(empty_record(problem, stream.target()));
  const cache::Run* const run = record.runs.empty() ? nullptr : nearest_run(record, empty_run(stream.device(), source));
  return run == nullptr ? std::nullopt : choice_of(record, *run);
}

}  // namespace tilemint::runtime
