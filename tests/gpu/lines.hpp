// Runs problem lines beside their references.
#pragma once

#include "base/access.hpp"
#include "dispatch/tuning_inputs.hpp"
#include "support/catch.hpp"
#include "support/gpu.hpp"
#include "support/parallel.hpp"

namespace test {

/// `most` limits the plans of a line, of which it takes every so many.
inline void check_lines(std::string_view lines, std::size_t most = 1) {
  using namespace tilemint;
  const std::vector<Problem> problems = Problem::parse(lines);
  const Target target = stream().target();
  const auto single = [&](std::size_t i) -> const auto& {
    return dynamic_cast<const dispatch::SingleProblem&>(state_of(problems[i]));
  };
  std::vector<std::vector<std::any>> plans(problems.size());
  std::vector<Kernel> kernels = distinct_kernels(problems, target);
  for (std::size_t i = 0; i < problems.size() && most > 1; ++i) {
    const std::vector<std::any> all = dispatch::plans_to_try(single(i), target, 1000);
    for (std::size_t j = i % 2; j < all.size(); j += (all.size() + most - 1) / most) {
      std::ranges::copy(single(i).footprint(all[j], target).kernels(), std::back_inserter(kernels));
      plans[i].push_back(all[j]);
    }
  }
  in_parallel(kernels.size(), [&](std::size_t i) { (void)kernels[i].compile(target); });
  for (std::size_t i = 0; i < problems.size(); ++i) {
    INFO(problems[i].line());
    CHECK(problems[i].run(stream()).error <= 1);
    if (plans[i].empty()) continue;
    dispatch::TuningInputs inputs(stream(), single(i), plans[i]);
    for (const std::any& plan : plans[i]) {
      INFO(single(i).name_of(plan));
      CHECK(inputs.is_right(plan, nullptr));
    }
  }
}

}  // namespace test
