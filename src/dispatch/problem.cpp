#include "dispatch/problem.hpp"

#include "driver/context.hpp"
#include "runtime/tuner/tuner.hpp"

namespace tilemint {

dispatch::Footprint dispatch::SingleProblem::footprint(const std::any& plan, const Target& target) const {
  Footprint found;
  Launches dry(target, found);
  dry_run(plan, dry);
  return found;
}

std::vector<std::any> dispatch::SingleProblem::ranked_plans(const Target& target, Search search) const {
  Plans<std::any> all = plans(target, search);
  std::ranges::stable_sort(all, {}, &Estimated<std::any>::microseconds);
  std::vector<std::any> ranked;
  for (auto& [plan, time] : all) ranked.push_back(std::move(plan));
  return ranked;
}

std::string Problem::line() const { return state_->line(); }
std::vector<Kernel> Problem::kernels(const Target& target) const { return state_->needs(target).kernels; }
std::size_t Problem::scratch_bytes(const Target& target) const { return state_->needs(target).scratch_bytes; }
Trial Problem::run(StreamRef stream) const { return state_->run(stream); }

void Problem::prepare(StreamRef stream) const {
  state_->load(stream);
  if (scratch_bytes(stream.target()) > 0) driver::memory_pool(stream.device());
}

Tuning tune(StreamRef stream, const Problem& problem, const TuneOptions& options) {
  if (options.follow_setting && !runtime::tunes_at_first_use(stream)) return {problem.line(), "", ""};
  Tuning tuning = state_of(problem).tune(stream, options);
  if (tuning.tried > 0) renew_settings();  // so that each thread forgets the plan that it was using
  return tuning;
}

}  // namespace tilemint
