#include "compiler/assembler.hpp"

#include <algorithm>

#include "base/fail.hpp"
#include "base/os/subprocess.hpp"
#include "base/text.hpp"
#include "compiler/helpers.hpp"
#include "compiler/messages.hpp"
#include "tilemint/info.hpp"

namespace tilemint::compiler {
namespace {

Output assemble_in(const TemporaryFolder& temporary_folder, const fs::path& program, const Job& job,
                   std::string_view tile_ir) {
  replace_file(temporary_folder.path() / "kernel.tilebc", tile_ir);
  std::vector<std::string> arguments{"kernel.tilebc", "--output-file=kernel.cubin",
                                     fmt::format("--gpu-name=sm_{}", job.target.capability)};
  for (const std::string& option : job.options) {
    if (option.starts_with(assembler_prefix)) arguments.push_back(option.substr(assembler_prefix.size()));
  }
  if (!job.controls.empty()) {
    replace_file(temporary_folder.path() / "controls.acf", job.controls);
    arguments.emplace_back("--apply-controls=controls.acf");
  }
  Output output = submit(ToolRequest{fs::absolute(program), std::move(arguments), temporary_folder.path()},
                         task_of("compile", job));
  output.log = shorten_log(output.log);
  std::string fault = output.fault;
  if (fault.empty() && !is_file(temporary_folder.path() / "kernel.cubin")) fault = "made no cubin";
  if (!fault.empty()) {
    fail(Status::compile_failed, "cannot compile {} for {}: {} {}{}{}", job.name, job.target.name(), program.string(),
         fault, trim(output.log).empty() ? "" : ":\n", trim(output.log));
  }
  output.code = read_file(temporary_folder.path() / "kernel.cubin");
  return output;
}

std::string version_of(const fs::path& program) {
  const TemporaryFolder temporary_folder;
  const Output result =
      submit(ToolRequest{fs::absolute(program), {"--version"}, temporary_folder.path()}, "run " + program.string());
  constexpr std::string_view before = "release ";
  const std::size_t at = result.log.find(before);
  if (at == std::string::npos)
    fail(Status::no_compiler, "{} gave no version: {} {}", program.string(), result.fault, trim(result.log));
  const std::string rest = result.log.substr(at + before.size());
  return rest.substr(0, rest.find_first_not_of("0123456789."));
}

}  // namespace

void check_assembler_option(std::string_view option) {
  static const std::vector<std::string> allowed{"-O",       "--opt-level", "--device-debug",
                                                "--remark", "--sanitize",  "--preview"};
  const std::string_view own = option.substr(assembler_prefix.size());
  if (std::ranges::none_of(allowed, [&](std::string_view start) { return own.starts_with(start); }))
    refuse("the compiler option {} is not allowed; one for tileiras starts with {}", option, join(allowed, ", "));
}

std::string host_option() {
#ifdef __aarch64__
  return std::string(assembler_prefix) + "--host-arch=aarch64";
#else
  return std::string(assembler_prefix) + "--host-arch=x86_64";
#endif
}

Output assemble(const Job& job, std::string_view tile_ir) {
  if (job.target.is_family)
    refuse("cannot compile {} for {}: CUDA Tile has no family targets; name each GPU's own, such as sm_{}a", job.name,
           job.target.name(), job.target.capability);
  try {
    return assemble_in(TemporaryFolder(), job.includes->toolkit().require_assembler().path, job, tile_ir);
  } catch (const std::system_error& error) {
    fail(Status::compile_failed, "cannot compile {}, since tileiras cannot be run in a temporary folder: {}", job.name,
         error.what());
  }
}

}  // namespace tilemint::compiler

tilemint::Component tilemint::tileiras_info() {
  try {
    const fs::path& program = compiler::cuda_tile_toolkit().require_assembler().path;
    return {compiler::version_of(program), program, ""};
  } catch (const std::runtime_error& error) {
    return {"", "", error.what()};
  }
}
