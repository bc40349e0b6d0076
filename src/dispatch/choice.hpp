// Decides what a call runs: the default plan, a tuned one, or a fallback while those compile.
#pragma once

#include "dispatch/problem.hpp"

namespace tilemint::dispatch {

/// A plan whose kernels are loaded.
struct Choice {
  std::any plan;
  std::vector<const runtime::Loaded*> kernels;  ///< In the order in which enqueue() names them.
  std::size_t scratch_bytes = 0;
  std::size_t usual_scratch_bytes = 0;  ///< Of the default plan.
  bool is_final = true;                 ///< If not, the next such call must ask again.
};

/// What this thread last chose for the problem on such a stream under the present settings, or else a new choice.
std::shared_ptr<const Choice> choose(StreamRef stream, const SingleProblem& problem);

/// A plan of the caller's. `main` may be its main kernel with other compiler options.
Choice choice_of(StreamRef stream, const SingleProblem& problem, const std::any& plan, const Kernel* main = nullptr);

/// Whether there are tuning records, and the settings use them.
bool uses_records();

}  // namespace tilemint::dispatch
