#include "compiler/perform.hpp"

#include <system_error>

#include "base/os/subprocess.hpp"
#include "compiler/linker_library.hpp"
#include "compiler/nvrtc_library.hpp"

namespace tilemint::compiler {

Output perform(const Request& request, const ReadFile& read, Spawn::Group group) {
  if (const auto* const compile = std::get_if<CompileRequest>(&request)) return compile_here(*compile, read);
  if (const auto* const link = std::get_if<LinkRequest>(&request)) return link_here(*link);
  if (const auto* const of = std::get_if<VersionRequest>(&request))
    return {.version = of->linker.empty() ? nvrtc_version_here(of->nvrtc) : linker_version_here(of->linker)};
  const auto& tool = std::get<ToolRequest>(request);
  try {
    ToolResult result = run_tool(tool.program, tool.arguments, tool.temporary_folder, group);
    return {.log = std::move(result.messages), .fault = std::move(result.fault)};
  } catch (const std::system_error& error) {
    return {.fault = "cannot be run: " + error.code().message()};
  }
}

}  // namespace tilemint::compiler
