// An operation's plans and their kernels, for the tests that try each.
#pragma once

#include "dispatch/operation.hpp"

namespace test {

template <class Op>
std::vector<tilemint::ops::PlanType<Op>> candidates(const tilemint::ops::ProblemType<Op>& problem,
                                                    const tilemint::Target& target, tilemint::ops::Search search = {}) {
  std::vector<tilemint::ops::PlanType<Op>> plans;
  for (const auto& one : Op::plans(problem, target, search)) plans.push_back(one.plan);
  return plans;
}

template <class Op>
tilemint::ops::Footprint footprint(const tilemint::ops::ProblemType<Op>& problem,
                                   const tilemint::ops::PlanType<Op>& plan, const tilemint::Target& target) {
  return tilemint::ops::ProblemOf<Op>(problem).footprint(plan, target);
}

}  // namespace test
