// Autotunes anything that can name its configurations, list their kernels and launch them.
#pragma once

#include "runtime/tuner/search.hpp"
#include "runtime/tuner/testbed.hpp"

namespace tilemint::runtime {

struct TuningTask {
  std::string problem;
  std::string source;                       ///< Identifies the template.
  std::vector<std::string> configurations;  ///< The default first.

  /// A configuration's kernels. Compiler options apply to the first.
  std::function<std::vector<Kernel>(std::size_t)> kernels;
  /// It is called once, after the default is loaded, and only if there is something to run.
  std::function<std::vector<Testbed::Slot>()> slots;
  std::function<void(std::size_t, const Kernel& main, std::span<const Tensor>)> launch;
  /// Optional: whether the results are right by another reference than the default's.
  std::function<bool(std::size_t, const Kernel& main)> is_right{};
  std::optional<DType> written{};  ///< The type of the output, if known, so that its check can be compiled early.
  bool is_problem_line = false;    ///< The problem is a problem line.
  const Kernel* own = nullptr;     ///< The default of a user's template, which may need another toolchain.
};

/// Searches, unless the stored result leaves nothing to try; and with `follow_setting`, unless there is any for this
/// GPU, template and compiler. One process at a time searches for a problem, and one thread at a time for any.
Tuning autotune(StreamRef stream, const TuningTask& task, const TuneOptions& options);

/// Whether a call under the present settings may stop to tune.
bool tunes_at_first_use(StreamRef stream);

/// What the stored runs on this GPU chose instead of the default, if anything and if the settings use it.
std::optional<Choice> stored_choice(StreamRef stream, const std::string& problem, const std::string& source);

}  // namespace tilemint::runtime
