#include <cmath>

#include "cli/commands.hpp"
#include "cli/json.hpp"

namespace tilemint::cli {
namespace {

Kernel kernel_from_source(const Request& request) {
  if (request.words.empty()) throw BadUsage("--source needs the kernel to compile, as 'name' or 'name<arguments>'");
  KernelOptions options;
  for (const std::string& define : request.defines) options.compiler_options.push_back("-D" + define);
  for (const std::string& path : request.link)
    options.link.push_back(from_command_line([&] { return read_link_input(path); }));
  const TemplateOptions folders{.include_folders = {request.include_folders.begin(), request.include_folders.end()}};
  return from_command_line(
      [&] { return Template::from_file(request.source, folders).instantiate(request.text(), {}, options); });
}

/// A bad problem within a range shows only now. That is bad usage, but a setting that is refused is not.
template <class Show>
std::vector<Binary> compile_problems(const std::vector<Problem>& problems, const Target& target, const Show& show) {
  try {
    return tilemint::compile(problems, target, show);
  } catch (const Error& error) {
    if (error.status() != Status::invalid_argument) throw;
    for (const Problem& problem : problems) from_command_line([&] { return problem.kernels(target); });
    throw;
  }
}

/// Where only the preprocessor can tell, a bad name shows only now too.
Binary compile_own(const Kernel& kernel, const Target& target) {
  try {
    return kernel.compile(target);
  } catch (const Error& error) {
    const bool is_about_setting = std::string_view(error.what()).starts_with("TILEMINT_");
    if (error.status() != Status::invalid_argument || is_about_setting) throw;
    throw BadUsage(error.what());
  }
}

void report(const Binary& binary, bool json) {
  const char* const from = binary.from_cache ? "cache" : "compiler";
  if (json) {
    return print_json({{"kernel", binary.kernel},
                       {"target", binary.target},
                       {"key", binary.key},
                       {"from", from},
                       {"ms", std::round(binary.milliseconds * 100) / 100},
                       {"registers", binary.registers},
                       {"spill_bytes", binary.spill_bytes}});
  }
  fmt::print("{}\n  {}: from the {} in {:.1f} ms, {} registers, {} bytes spilled\n", binary.kernel, binary.target, from,
             binary.milliseconds, binary.registers, binary.spill_bytes);
  std::fflush(stdout);
}

}  // namespace

int compile(const Request& request) {
  const std::vector<Problem> problems =
      request.source.empty() ? request.problems(request.cubin.empty() ? Ranges::compact : Ranges::expanded)
                             : std::vector<Problem>{};
  const std::vector<Kernel> own =
      request.source.empty() ? std::vector<Kernel>{} : std::vector{kernel_from_source(request)};
  if (problems.size() > 1 && !request.cubin.empty()) {
    throw BadUsage(fmt::format("--cubin writes one file, but there are {} problems", problems.size()));
  }
  const std::vector<Target> targets = request.chosen_targets();
  if (targets.size() > 1 && !request.cubin.empty()) throw BadUsage("--cubin writes one file, so give one --target");
  if (is_bundle(request.list)) import_bundle(request.list);  // for its tuned choices, and any kernels that still serve

  Progress progress;
  std::vector<Binary> binaries;
  const auto show = [&](const Binary& binary, std::size_t done, std::size_t total) {
    progress.hide();
    // The library itself logs the language's warnings when it compiles.
    const bool is_logged = !binary.from_cache && binary.log.find("tile warning: ") != std::string::npos &&
                           binary.log.find("warning #") == std::string::npos;
    if (!is_logged && binary.log.find("warning") != std::string::npos) fmt::print(stderr, "{}\n", binary.log);
    report(binary, request.json);
    if (done == 1 && !request.cubin.empty()) from_command_line([&] { write_cubin(request.cubin, binary); });
    binaries.push_back(binary);
    progress.show("compiled", done, total);
  };
  for (const Target& target : targets) {
    if (!own.empty()) {
      show(compile_own(own[0], target), 1, 1);
    } else if (compile_problems(problems, target, show).empty()) {
      if (!request.cubin.empty()) throw std::runtime_error("the problem has no elements, and so no cubin");
      fmt::print(stderr, "tilemint: there is nothing to compute, so no kernel is needed\n");
    }
  }
  flush_cache(binaries);  // one target's kernels may have evicted another's
  return 0;
}

}  // namespace tilemint::cli
