// What happens around the kernels of a problem that a thread has not met lately, whatever its operation.
#pragma once

#include <functional>

#include "runtime/kernel_cache.hpp"
#include "runtime/tuner/results.hpp"
#include "tilemint/tune.hpp"

namespace tilemint::ops {

class Need {
 public:
  using Kernels = std::span<const Kernel>;

  /// Records the line, if the settings ask for that. While this lives, a kernel that is missing is reported by it.
  Need(StreamRef stream, std::string line);

  /// Calls tune() if the settings want that. A failure is a warning. False if it had to be put off.
  bool tune_if_set(const std::function<void(const TuneOptions&)>& tune) const;
  [[nodiscard]] std::optional<runtime::Choice> stored_choice() const;

  void load(Kernels kernels) const;
  /// For a tuned choice, which the default can replace.
  [[nodiscard]] bool load_or_warn(Kernels kernels) const;
  [[nodiscard]] bool are_loaded(Kernels kernels) const;

  /// Not under capture, where a stand-in would stay in the graph for good.
  [[nodiscard]] bool works_in_background() const;
  [[nodiscard]] bool has_failed(Kernels kernels) const;
  /// Has these loaded in the background, as stand-ins for later.
  void keep_in_reserve(Kernels kernels) const;
  /// Has these loaded in the background, and counts this call. False if they cannot be.
  [[nodiscard]] bool stand_in_for(Kernels kernels) const;
  /// Does all that would hold up a later call of another size. What fails here is left for that call to report.
  void wait_for_first(Kernels wanted, Kernels reserve) const;

 private:
  StreamRef stream_;
  std::string line_;
  runtime::ProblemScope problem_scope_;
};

/// Whether there are tuning records, and the settings use them.
bool uses_records();
/// What the stored runs on any GPU of this target chose instead of the default, and this machine can compile.
std::vector<runtime::Choice> stored_choices(const std::string& line, const Target& target);

/// One of the library's own kernels with other options. It stays valid for good.
const Kernel& built_in_with(const Kernel& kernel, const runtime::Flags& flags);

}  // namespace tilemint::ops
