// Autotuning. See docs/tuning.md.
#pragma once

#include <optional>

#include "tilemint/problem.hpp"
#include "tilemint/template.hpp"

namespace tilemint {

struct TuneOptions {
  std::optional<double> seconds{};  ///< The budget for one problem, compiling included; by default the setting's.
  /// How far an element may be from the default candidate's, as a fraction of its size plus the tensor's root mean
  /// square. By default it follows from the type.
  std::optional<double> tolerance{};
  bool follow_setting = false;  ///< Does what a built-in operation's call does under the setting `tune`.
};

/// The times are 0 if nothing was measured or stored.
struct Tuning {
  std::string problem;
  std::string best_choice;  ///< The default, unless another gains more than the noise.
  std::string default_choice;
  double best_us = 0;
  double default_us = 0;
  int tried = 0;     ///< Candidates that this call ran or failed to compile. With 0, the stored result stood.
  int rejected = 0;  ///< Those of them that are not to be used.
};

/// Tries plans and compiler options on random inputs, and stores the result for later calls. It waits for the stream.
TILEMINT_API Tuning tune(StreamRef stream, const Problem& problem, const TuneOptions& options = {});

/// One point of a search space.
struct Configuration {
  std::vector<TemplateArgument> arguments{};
  LaunchOptions launch{};
  KernelOptions options{};
};

struct TunedKernel {
  Kernel kernel;
  std::size_t configuration;  ///< Its position in the space. Launch the kernel with that one's options.
  Tuning tuning;
};

/// Finds the fastest of a template's configurations for these arguments. The first is the default, and its results are
/// the reference. Tensors that the kernel can write are copied, so none of the caller's changes.
TILEMINT_API TunedKernel tune(StreamRef stream, const Template& source, std::string_view name,
                              const std::vector<Configuration>& space, std::span<const Argument> arguments,
                              const TuneOptions& options = {});

}  // namespace tilemint
