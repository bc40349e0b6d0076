#include "runtime/tuner/flags.hpp"

#include <algorithm>

#include "base/access.hpp"
#include "base/log.hpp"
#include "compiler/nvrtc.hpp"
#include "runtime/state.hpp"

namespace tilemint::runtime {
namespace {

constexpr std::string_view assembler_level = "tileiras=-O2";
constexpr std::array<std::string_view, 3> levels{"ptxas=--register-usage-level=10", "ptxas=--register-usage-level=2",
                                                 "ptxas=-O2"};

Flags of_controls(std::string bytes) {
  std::string name = "controls=" + Digest::of(bytes).hex().substr(0, 16);
  return {std::move(name), std::move(bytes)};
}

std::vector<fs::path> control_files() {
  std::vector<fs::path> files;
  for (const fs::path& path : settings().tune_controls) {
    if (is_file(path)) files.push_back(path);
    for (const fs::path& inside : list_folder(path)) {
      if (inside.extension() == ".acf") files.push_back(inside);
    }
  }
  return files;
}

}  // namespace

std::vector<Flags> flags_to_try(bool for_cuda_tile) {
  if (for_cuda_tile) return {{}, {std::string(assembler_level)}};
  std::vector<Flags> all{{}};
  for (const std::string_view level : levels) all.push_back({std::string(level)});
  const std::vector<fs::path> files = control_files();
  if (files.empty()) return all;
  if (const auto why = compiler::why_no_controls(compiler::toolkit())) {
    warn_once("controls", "the tuner leaves out the control files: " + *why);
    return all;
  }
  for (const fs::path& file : files) {
    Flags flags = of_controls(read_users_file(file, 1));
    if (!flags.controls.empty() && std::ranges::count(all, flags.name, &Flags::name) == 0)
      all.push_back(std::move(flags));
  }
  return all;
}

std::optional<Flags> find_flags(std::string_view name, const cache::Record& record) {
  if (name.empty() || name == assembler_level || std::ranges::count(levels, name) > 0) return Flags{std::string(name)};
  const auto stored = record.controls.find(std::string(name));
  if (stored == record.controls.end() || of_controls(stored->second).name != name) return std::nullopt;
  return Flags{stored->first, stored->second};
}

Kernel with_flags(const Kernel& kernel, const Flags& flags) {
  if (flags.name.empty()) return kernel;
  detail::KernelDefinition changed = state_of(kernel);
  changed.shown_name += " with " + flags.name;
  if (flags.controls.empty()) {
    const std::size_t end = flags.name.find('=');
    changed.options.compiler_options.push_back("--" + flags.name.substr(0, end) + "-options" + flags.name.substr(end));
  } else {
    changed.options.controls = flags.controls;
  }
  return from_state<Kernel>(std::make_shared<const detail::KernelState>(std::move(changed)));
}

}  // namespace tilemint::runtime
