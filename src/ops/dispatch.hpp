// Decides what a call runs: the default plan, a tuned one, or a stand-in while those compile.
//
// An `Op` has the types Problem and Plan, and these functions:
//
//   plan(problem, target)                 The default.
//   general_plan(problem, target)         One that serves every size of such a problem, with no scratch of its own.
//   candidates(problem, target)           The plans that the default is chosen from.
//   search_space(problem, target, only)   Those that the tuner may choose, or at least the one spelled `only`.
//   estimate(problem, plan, target)       In microseconds.
//   spell(plan)                           Its name in a tuning record.
//   kernels(problem, plan)                The main one first. They stay valid for good.
//   scratch_bytes(problem, plan)
//   tune(stream, problem, options)
#pragma once

#include <algorithm>

#include "ops/need.hpp"
#include "runtime/compiled_kernel.hpp"
#include "runtime/tuner/results.hpp"

namespace tilemint::ops {

/// Scratch that was enough before the problem was tuned is no fault of the caller's. The pool then serves instead.
inline Scratch lent_or_own(Scratch lent, std::size_t needed, std::size_t usually_needed) {
  return lent.bytes < needed && lent.bytes >= usually_needed ? Scratch{} : lent;
}

template <class Op>
class Dispatch {
 public:
  using AProblem = typename Op::Problem;
  using Plan = typename Op::Plan;

  struct Decision {
    Plan plan;
    std::vector<Kernel> kernels;
    std::size_t usual_scratch_bytes = 0;  ///< Of the default plan.
    bool is_final = true;                 ///< If not, the next such call must ask again.
  };

  /// The kernels of the result are loaded.
  static Decision decide(StreamRef stream, const AProblem& problem, bool may_stand_in = true) {
    const Need need(stream, line_of(problem));
    const Target& target = stream.target();
    const Decision usual = with(problem, Op::plan(problem, target));
    const std::size_t scratch = Op::scratch_bytes(problem, usual.plan);
    const bool is_settled = need.tune_if_set([&](const TuneOptions& options) { Op::tune(stream, problem, options); });
    std::optional<Decision> tuned = find(problem, target, need.stored_choice());
    if (may_stand_in && need.works_in_background()) {
      if (tuned && need.has_failed(tuned->kernels)) tuned.reset();
      if (auto other = stand_in(need, problem, target, tuned.value_or(usual), scratch)) return *other;
    }
    Decision decision = tuned && need.load_or_warn(tuned->kernels) ? *tuned : usual;
    need.load(decision.kernels);
    decision.usual_scratch_bytes = scratch;
    decision.is_final = is_settled;
    return decision;
  }

  /// What a call may run on any GPU of this target: each tuned choice, then the default.
  static std::vector<Decision> possible(const AProblem& problem, const Target& target) {
    std::vector<Decision> all;
    if (uses_records()) {
      for (const runtime::Choice& choice : stored_choices(line_of(problem), target)) {
        if (auto tuned = find(problem, target, choice)) all.push_back(std::move(*tuned));
      }
    }
    all.push_back(with(problem, Op::plan(problem, target)));
    return all;
  }

  /// The default, then up to `count` others in the order of their estimates.
  static std::vector<Plan> plans_to_try(const AProblem& problem, const Target& target, std::size_t count) {
    std::vector<Plan> plans = by_estimate(problem, target, Op::search_space(problem, target, ""));
    const Plan usual = Op::plan(problem, target);
    plans.resize(std::min(plans.size(), count));
    std::erase_if(plans, [name = Op::spell(usual)](const Plan& plan) { return Op::spell(plan) == name; });
    plans.insert(plans.begin(), usual);
    return plans;
  }

 private:
  static Decision with(const AProblem& problem, const Plan& plan) { return {plan, Op::kernels(problem, plan)}; }

  static std::optional<Decision> find(const AProblem& problem, const Target& target,
                                      const std::optional<runtime::Choice>& choice) {
    if (!choice) return std::nullopt;
    for (const Plan& plan : Op::search_space(problem, target, choice->configuration)) {
      if (Op::spell(plan) != choice->configuration) continue;
      Decision tuned = with(problem, plan);
      tuned.kernels[0] = built_in_with(tuned.kernels[0], choice->flags);
      return tuned;
    }
    return std::nullopt;
  }

  static std::vector<Plan> by_estimate(const AProblem& problem, const Target& target, const std::vector<Plan>& plans) {
    std::vector<std::pair<double, std::size_t>> order;
    for (std::size_t i = 0; i < plans.size(); ++i) order.emplace_back(Op::estimate(problem, plans[i], target), i);
    std::ranges::sort(order);
    std::vector<Plan> sorted;
    sorted.reserve(plans.size());
    for (const auto& [time, i] : order) sorted.push_back(plans[i]);
    return sorted;
  }

  /// Null if the call is to run `wanted`: because that is loaded, or because nothing else that is can serve.
  static std::optional<Decision> stand_in(const Need& need, const AProblem& problem, const Target& target,
                                          const Decision& wanted, std::size_t scratch) {
    const std::vector<Kernel> general = Op::kernels(problem, Op::general_plan(problem, target));
    need.keep_in_reserve(general);
    if (need.are_loaded(wanted.kernels)) return std::nullopt;
    for (const Plan& plan : by_estimate(problem, target, Op::candidates(problem, target))) {
      if (Op::scratch_bytes(problem, plan) > scratch) continue;  // the caller may have lent no more
      Decision other = with(problem, plan);
      if (!need.are_loaded(other.kernels)) continue;
      other.usual_scratch_bytes = scratch;
      other.is_final = !need.stand_in_for(wanted.kernels);
      return other;
    }
    need.wait_for_first(wanted.kernels, general);
    return std::nullopt;
  }
};

}  // namespace tilemint::ops
