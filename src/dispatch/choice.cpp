#include "dispatch/choice.hpp"

#include "base/counters.hpp"
#include "base/immortal.hpp"
#include "base/log.hpp"
#include "base/once_table.hpp"
#include "base/os/interrupt.hpp"
#include "compiler/nvrtc.hpp"
#include "runtime/background.hpp"
#include "runtime/recorder.hpp"
#include "runtime/tuner/tuner.hpp"

namespace tilemint::dispatch {
namespace {

/// A plan whose kernels may not be loaded yet.
struct Candidate {
  std::any plan;
  Footprint footprint;
};

Candidate candidate_of(const SingleProblem& problem, const std::any& plan, const Target& target) {
  return {plan, problem.footprint(plan, target)};
}

/// One of the library's own kernels with other options. It stays valid for good.
const Kernel& built_in_with(const Kernel& kernel, const runtime::Flags& flags) {
  using Variant = std::pair<const detail::KernelState*, std::string>;
  return immortal<OnceTable<Variant, Kernel>>().get({&state_of(kernel), flags.name},
                                                    [&] { return runtime::with_flags(kernel, flags); });
}

/// Null unless the stored choice is still a valid plan.
std::optional<Candidate> find_tuned(const SingleProblem& problem, const Target& target,
                                    const std::optional<runtime::Choice>& stored) {
  if (!stored) return std::nullopt;
  for (const auto& [plan, time] : problem.plans(target, {Search::wide, stored->configuration})) {
    if (problem.name_of(plan) != stored->configuration) continue;
    Candidate tuned = candidate_of(problem, plan, target);
    Kernel& main = tuned.footprint.named[tuned.footprint.main];
    main = built_in_with(main, stored->flags);
    return tuned;
  }
  return std::nullopt;
}

Choice loaded(const Candidate& candidate, Device device) {
  const Footprint& footprint = candidate.footprint;
  Choice choice{candidate.plan, {}, footprint.scratch_bytes, footprint.scratch_bytes};
  for (const Kernel& kernel : footprint.named) choice.kernels.push_back(&runtime::load(kernel, device));
  return choice;
}

/// Chooses for a problem that a thread has not met lately. While it lives, a missing kernel is reported by that line.
class Chooser {
 public:
  Chooser(StreamRef stream, const SingleProblem& problem)
      : stream_(stream), problem_(problem), line_(problem.line()), problem_scope_(line_, stream.target()) {
    if (const fs::path& path = settings().record; !path.empty()) runtime::record_line(path, line_);
  }

  [[nodiscard]] Choice choose(bool may_fall_back) const {
    const Target& target = stream_.target();
    const Candidate usual = candidate_of(problem_, problem_.default_plan(target), target);
    const bool is_settled = tune_if_set();
    std::optional<Candidate> tuned;
    if (uses_records())
      tuned = find_tuned(problem_, target, runtime::stored_choice(stream_, line_, runtime::templates_hash()));

    std::optional<Choice> choice;
    // Not under capture, where a fallback would stay in the graph for good.
    if (may_fall_back && settings().jit == Jit::background && !stream_.is_capturing()) {
      if (tuned && !load_in_background(*tuned)) tuned.reset();
      choice = fallback_for(tuned.value_or(usual), usual.footprint.scratch_bytes);
    }
    if (!choice) {
      choice = loaded(tuned && load_or_warn(*tuned) ? *tuned : usual, stream_.device());
      choice->is_final = is_settled;
    }
    runtime::warn_of_repacking(line_, (tuned ? *tuned : usual).footprint.repacked);
    choice->usual_scratch_bytes = usual.footprint.scratch_bytes;
    if (settings().log == LogLevel::debug) log(LogLevel::debug, "{}: {}", line_, problem_.name_of(choice->plan));
    return *choice;
  }

 private:
  /// A failure is a warning. False if the tuning had to be put off.
  [[nodiscard]] bool tune_if_set() const {
    if (settings().tune != Tune::on) return true;
    if (!runtime::tunes_at_first_use(stream_)) return !stream_.is_capturing();
    try {
      (void)problem_.tune(stream_, {.follow_setting = true});
    } catch (const Error& error) {
      rethrow_if_interrupt(error);
      if (error.status() == Status::compile_failed) throw;
      warn_once("tuning", fmt::format("{} is not tuned: {}", line_, error.what()));
    }
    return true;
  }

  [[nodiscard]] bool load_or_warn(const Candidate& tuned) const {
    try {
      (void)loaded(tuned, stream_.device());
      return true;
    } catch (const Error& error) {
      rethrow_if_interrupt(error);
      warn_once(tuned.footprint.kernels()[0].name(),
                fmt::format("the default plan replaces the tuned one for {}: {}", line_, error.what()));
      return false;
    }
  }

  [[nodiscard]] bool is_loaded(const Candidate& candidate) const {
    return std::ranges::all_of(candidate.footprint.named,
                               [&](const Kernel& kernel) { return runtime::is_loaded(kernel, stream_.device()); });
  }

  /// Starts the loads that are needed. False if any has failed.
  [[nodiscard]] bool load_in_background(const Candidate& candidate) const {
    bool can_load = true;
    for (const Kernel& kernel : candidate.footprint.kernels())
      can_load &= runtime::load_in_background(kernel, stream_.device(), line_) != runtime::Progress::failed;
    return can_load;
  }

  /// Null if the call is to run `wanted`: because that is loaded, or because nothing else that is loaded can serve.
  [[nodiscard]] std::optional<Choice> fallback_for(const Candidate& wanted, std::size_t scratch_bytes) const {
    const Target& target = stream_.target();
    std::vector<Candidate> reserve;
    for (const auto& [plan, time] : problem_.plans(target, {Search::general})) {
      if (compiler::toolkit().nvrtc)
        (void)load_in_background(reserve.emplace_back(candidate_of(problem_, plan, target)));
    }
    if (is_loaded(wanted)) return std::nullopt;
    for (const std::any& plan : problem_.ranked_plans(target, {Search::usual})) {
      const Candidate other = candidate_of(problem_, plan, target);
      // The caller may have lent no more scratch than the default plan takes.
      if (other.footprint.scratch_bytes > scratch_bytes || !is_loaded(other)) continue;
      ++live_counters.stand_ins;
      Choice choice = loaded(other, stream_.device());
      choice.is_final = !load_in_background(wanted);
      return choice;
    }
    // This call must wait, so it does all that would hold up a later one of another size. Failures are left for those.
    try {
      if (wanted.footprint.named.size() > 1) (void)load_in_background(wanted);  // side by side
      (void)loaded(wanted, stream_.device());
      for (const Candidate& general : reserve) (void)loaded(general, stream_.device());
      if (!reserve.empty()) (void)RawBuffer(stream_, std::size_t{64} << 20);  // the pool keeps what it has once mapped
    } catch (const Error& error) {
      rethrow_if_interrupt(error);
    }
    return std::nullopt;
  }

  StreamRef stream_;
  const SingleProblem& problem_;
  std::string line_;
  runtime::ProblemScope problem_scope_;
};

}  // namespace

bool uses_records() { return settings().tune != Tune::off && runtime::has_records(); }

std::shared_ptr<const Choice> choose(StreamRef stream, const SingleProblem& problem) {
  const Key key = problem.key(stream);
  if (auto known = Recent<const Choice>::find(key)) return known;
  auto choice = std::make_shared<const Choice>(Chooser(stream, problem).choose(true));
  if (choice->is_final) Recent<const Choice>::store(key, choice);
  return choice;
}

Choice choice_of(StreamRef stream, const SingleProblem& problem, const std::any& plan, const Kernel* main) {
  Candidate candidate = candidate_of(problem, plan, stream.target());
  if (main != nullptr) candidate.footprint.named[candidate.footprint.main] = *main;
  return loaded(candidate, stream.device());
}

void SingleProblem::load(StreamRef stream) const {
  if (!is_empty()) (void)Chooser(stream, *this).choose(false);
}

SingleProblem::Needs SingleProblem::needs(const Target& target) const {
  Needs all;
  if (is_empty()) return all;
  const auto add = [&](const Footprint& one) {
    std::ranges::move(one.kernels(), std::back_inserter(all.kernels));
    all.scratch_bytes = std::max(all.scratch_bytes, one.scratch_bytes);
  };
  const cache::Record record =
      uses_records() ? runtime::load_record(runtime::empty_record(line(), target)) : cache::Record{};
  for (const cache::Run& run : record.runs) {
    const auto stored = runtime::choice_of(record, run);
    if (stored && !stored->flags.controls.empty() && compiler::why_no_controls(compiler::toolkit())) continue;
    if (const auto tuned = find_tuned(*this, target, stored)) add(tuned->footprint);
  }
  add(footprint(default_plan(target), target));
  return all;
}

}  // namespace tilemint::dispatch
