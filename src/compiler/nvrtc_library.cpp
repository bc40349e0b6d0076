#include "compiler/nvrtc_library.hpp"

#include <nvrtc.h>

#include <algorithm>
#include <memory>

#include "base/fail.hpp"
#include "base/immortal.hpp"
#include "base/once_table.hpp"
#include "base/os/exit_gate.hpp"
#include "base/os/interrupt.hpp"
#include "base/os/shared_library.hpp"
#include "base/text.hpp"
#include "compiler/file_hooks.hpp"
#include "compiler/file_in_memory.hpp"
#include "compiler/host_guard.hpp"
#include "compiler/messages.hpp"

namespace tilemint::compiler {
namespace {

#define TILEMINT_NVRTC_FUNCTIONS(X) \
  X(nvrtcVersion)                   \
  X(nvrtcGetErrorString)            \
  X(nvrtcGetNumSupportedArchs)      \
  X(nvrtcGetSupportedArchs)         \
  X(nvrtcCreateProgram)             \
  X(nvrtcDestroyProgram)            \
  X(nvrtcAddNameExpression)         \
  X(nvrtcSetFlowCallback)           \
  X(nvrtcCompileProgram)            \
  X(nvrtcGetLoweredName)            \
  X(nvrtcGetProgramLogSize)         \
  X(nvrtcGetProgramLog)             \
  X(nvrtcGetCUBINSize)              \
  X(nvrtcGetCUBIN)                  \
  X(nvrtcGetPTXSize)                \
  X(nvrtcGetPTX)                    \
  X(nvrtcGetLTOIRSize)              \
  X(nvrtcGetLTOIR)

struct Nvrtc {
  // NOLINTNEXTLINE(bugprone-macro-parentheses)
#define TILEMINT_MEMBER(name) decltype(&::name) name = nullptr;
  TILEMINT_NVRTC_FUNCTIONS(TILEMINT_MEMBER)
#undef TILEMINT_MEMBER
  // Older libraries lack these, and older headers their declarations.
  decltype(&::nvrtcGetPTXSize) get_tile_ir_size = nullptr;
  decltype(&::nvrtcGetPTX) get_tile_ir = nullptr;
  Version version;
  std::vector<int> capabilities;

  explicit Nvrtc(const NvrtcFiles& files) {
    if (!files.builtins.empty()) const SharedLibrary builtins(files.builtins, Status::no_compiler);
    const SharedLibrary library(files.library, Status::no_compiler);
#define TILEMINT_REQUIRE(name) library.require(name, #name);
    TILEMINT_NVRTC_FUNCTIONS(TILEMINT_REQUIRE)
#undef TILEMINT_REQUIRE
    if (HostGuard::is_active()) HostGuard::cover(reinterpret_cast<const void*>(nvrtcVersion));
    FileHooks::cover(reinterpret_cast<const void*>(nvrtcVersion));
    library.look_up(get_tile_ir_size, "nvrtcGetTileIRSize");
    library.look_up(get_tile_ir, "nvrtcGetTileIR");
    int count = 0;
    check(nvrtcVersion(&version.major, &version.minor));
    check(nvrtcGetNumSupportedArchs(&count));
    capabilities.resize(static_cast<std::size_t>(count));
    check(nvrtcGetSupportedArchs(capabilities.data()));
    ExitGate::arm();
  }

  void check(nvrtcResult result) const {
    if (result == NVRTC_SUCCESS) return;
    fail(result == NVRTC_ERROR_OUT_OF_MEMORY ? Status::out_of_memory : Status::compile_failed, "NVRTC {} failed: {}",
         version.text(), nvrtcGetErrorString(result));
  }

  template <class GetSize, class Get>
  std::string fetch(nvrtcProgram program, GetSize get_size, Get get) const {
    std::size_t size = 0;
    check(get_size(program, &size));
    std::string bytes(size, '\0');
    if (size > 0) check(get(program, bytes.data()));
    return bytes;
  }
};

const Nvrtc& load(const NvrtcFiles& files) {
  return immortal<OnceTable<fs::path, Nvrtc>>().get(files.library, [&] { return Nvrtc(files); });
}

void check_target(const Nvrtc& nvrtc, const std::string& target) {
  if (target.ends_with('f') && nvrtc.version.number() < Version{12, 9}.number())
    fail(Status::no_compiler, "NVRTC {} cannot compile for {}: a family needs 12.9 or newer", nvrtc.version.text(),
         target);
  if (std::ranges::count(nvrtc.capabilities, std::stoi(target.substr(3))) > 0) return;
  std::vector<std::string> known;
  for (const int capability : nvrtc.capabilities) known.push_back(std::to_string(capability));
  fail(Status::no_compiler, "NVRTC {} cannot compile for {}; it knows sm_{}. Install an NVRTC as new as the GPU",
       nvrtc.version.text(), target, join(known, ", "));
}

nvrtcProgram create_program(const Nvrtc& nvrtc, const CompileRequest& request) {
  nvrtcProgram program = nullptr;
  nvrtc.check(nvrtc.nvrtcCreateProgram(&program, request.text.c_str(), request.path.c_str(), 0, nullptr, nullptr));
  return program;
}

}  // namespace

Output compile_here(const CompileRequest& request, const ReadFile& read) {
  const Nvrtc& nvrtc = load(request.nvrtc);
  check_target(nvrtc, request.target);
  const auto destroy = [&](nvrtcProgram program) { nvrtc.nvrtcDestroyProgram(&program); };
  const std::unique_ptr<std::remove_pointer_t<nvrtcProgram>, decltype(destroy)> owner(create_program(nvrtc, request),
                                                                                      destroy);
  nvrtcProgram program = owner.get();
  if (!request.name_expression.empty())
    nvrtc.check(nvrtc.nvrtcAddNameExpression(program, request.name_expression.c_str()));

  if (HostGuard::is_active())
    nvrtc.check(nvrtc.nvrtcSetFlowCallback(
        program, [](void*, void*) { return is_interrupted() ? 1 : 0; }, nullptr));

  std::vector<std::string> options = request.options;
  // NVRTC's own cache would open the driver, and drop ptxas's messages on a hit.
  if (nvrtc.version.number() >= Version{12, 9}.number()) options.emplace_back("-no-cache");
  std::optional<FileInMemory> controls;
  if (!request.controls.empty())
    options.push_back("--ptxas-options=--apply-controls=" + controls.emplace(request.controls).path());
  std::optional<FileInMemory> ptx;
  if (!request.ptx.empty()) options.push_back("--ptxas-options=" + ptx.emplace(request.ptx).path());
  // NVRTC has no option of its own for this, but passes these on to its front end. It then fails, with an empty log.
  std::optional<FileInMemory> preprocessed;
  if (request.only_preprocesses)
    options.insert(options.end(), {"-Xcudafe=-E", "-Xcudafe=--output=" + preprocessed.emplace("").path()});
  FileHooks hooks(request, read);
  const nvrtcResult result =
      nvrtc.nvrtcCompileProgram(program, static_cast<int>(options.size()), pointers_to(options).data());
  ExitGate::arm();
  check_interrupt();
  hooks.rethrow();
  Output output;
  output.log = shorten_log(as_text(nvrtc.fetch(program, nvrtc.nvrtcGetProgramLogSize, nvrtc.nvrtcGetProgramLog)));
  for (std::size_t at = 0; ptx && (at = output.log.find(ptx->path())) != std::string::npos;)
    output.log.replace(at, ptx->path().size(), "PTX");
  if (preprocessed && output.log.find("): error") == std::string::npos &&
      output.log.find("): catastrophic error") == std::string::npos)
    return {.code = read_file(preprocessed->path())};
  if (result != NVRTC_SUCCESS) {
    fail(Status::compile_failed, "cannot compile {} for {}:\n{}", request.name, request.target,
         trim(output.log).empty() ? nvrtc.nvrtcGetErrorString(result) : trim(output.log));
  }
  if (request.for_linking) {
    output.code = nvrtc.fetch(program, nvrtc.nvrtcGetLTOIRSize, nvrtc.nvrtcGetLTOIR);
  } else {
    output.code = nvrtc.fetch(program, nvrtc.nvrtcGetCUBINSize, nvrtc.nvrtcGetCUBIN);
    output.ptx = as_text(nvrtc.fetch(program, nvrtc.nvrtcGetPTXSize, nvrtc.nvrtcGetPTX));
  }
  if (nvrtc.get_tile_ir != nullptr && std::ranges::count(options, "--enable-tile") > 0)
    output.tile_ir = nvrtc.fetch(program, nvrtc.get_tile_ir_size, nvrtc.get_tile_ir);
  if (!request.name_expression.empty()) {
    const char* symbol = nullptr;
    nvrtc.check(nvrtc.nvrtcGetLoweredName(program, request.name_expression.c_str(), &symbol));
    output.symbol = symbol;
  }
  return output;
}

Version nvrtc_version_here(const NvrtcFiles& files) { return load(files).version; }

}  // namespace tilemint::compiler
