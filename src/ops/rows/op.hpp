#pragma once

#include "ops/rows/problem.hpp"
#include "tilemint/tune.hpp"

namespace tilemint::ops {

/// All but the last member are the kernel's RowTiling.
struct RowPlan {
  int rows = 1;
  int cols = 0;
  int warps = 0;
  int resident = 1;
  bool loops = false;
  bool repeats = false;
  int split = 1;

  bool operator==(const RowPlan&) const = default;
};

/// See ops/dispatch.hpp.
struct RowOp {
  using Problem = RowProblem;
  using Plan = RowPlan;

  static Plan plan(const Problem& problem, const Target& target);
  static Plan general_plan(const Problem& problem, const Target& target);
  static std::vector<Plan> candidates(const Problem& problem, const Target& target) {
    return {plan(problem, target), general_plan(problem, target)};
  }
  static std::vector<Plan> search_space(const Problem& problem, const Target& target, std::string_view only);
  static double estimate(const Problem& problem, const Plan& plan, const Target& target);
  static std::string spell(const Plan& plan);
  static std::vector<Kernel> kernels(const Problem& problem, const Plan& plan);
  static std::size_t scratch_bytes(const Problem& /*problem*/, const Plan& /*plan*/) { return 0; }

  static Trial run(const Problem& problem, StreamRef stream);
  static Tuning tune(StreamRef stream, const Problem& problem, const TuneOptions& options);
};

}  // namespace tilemint::ops
