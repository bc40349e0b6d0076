#include "compiler/linker_library.hpp"

#include <nvJitLink.h>

#include <algorithm>
#include <memory>

#include "base/fail.hpp"
#include "base/immortal.hpp"
#include "base/once_table.hpp"
#include "base/os/exit_gate.hpp"
#include "base/os/shared_library.hpp"
#include "base/text.hpp"
#include "compiler/file_in_memory.hpp"
#include "compiler/host_guard.hpp"

namespace tilemint::compiler {
namespace {

#define TILEMINT_LINKER_FUNCTIONS(X) \
  X(nvJitLinkVersion)                \
  X(nvJitLinkCreate)                 \
  X(nvJitLinkDestroy)                \
  X(nvJitLinkAddData)                \
  X(nvJitLinkComplete)               \
  X(nvJitLinkGetLinkedCubinSize)     \
  X(nvJitLinkGetLinkedCubin)         \
  X(nvJitLinkGetLinkedPtxSize)       \
  X(nvJitLinkGetLinkedPtx)           \
  X(nvJitLinkGetErrorLogSize)        \
  X(nvJitLinkGetErrorLog)            \
  X(nvJitLinkGetInfoLogSize)         \
  X(nvJitLinkGetInfoLog)

struct Linker {
  // NOLINTNEXTLINE(bugprone-macro-parentheses)
#define TILEMINT_MEMBER(name) decltype(&::name) name = nullptr;
  TILEMINT_LINKER_FUNCTIONS(TILEMINT_MEMBER)
#undef TILEMINT_MEMBER
  Version version;

  explicit Linker(const fs::path& path) {
    const SharedLibrary library(path, Status::no_compiler);
#define TILEMINT_REQUIRE(name) library.require(name, #name);
    TILEMINT_LINKER_FUNCTIONS(TILEMINT_REQUIRE)
#undef TILEMINT_REQUIRE
    if (HostGuard::is_active()) HostGuard::cover(reinterpret_cast<const void*>(nvJitLinkVersion));
    unsigned major = 0;
    unsigned minor = 0;
    nvJitLinkVersion(&major, &minor);
    version = {static_cast<int>(major), static_cast<int>(minor)};
  }
};

const Linker& load_linker(const fs::path& path) {
  return immortal<OnceTable<fs::path, Linker>>().get(path, [&] { return Linker(path); });
}

template <class GetSize, class Get>
std::string fetch(nvJitLinkHandle handle, GetSize get_size, Get get) {
  std::size_t size = 0;
  if (handle == nullptr || get_size(handle, &size) != NVJITLINK_SUCCESS || size == 0) return "";
  std::string bytes(size, '\0');
  return get(handle, bytes.data()) == NVJITLINK_SUCCESS ? bytes : "";
}

nvJitLinkInputType type_of(const LinkInput& input) {
  if (input.kind == LinkInput::Kind::ptx) return NVJITLINK_INPUT_PTX;
  if (input.code.starts_with("\x50\xED\x55\xBA")) return NVJITLINK_INPUT_FATBIN;
  if (input.code.starts_with("\177ELF")) return NVJITLINK_INPUT_OBJECT;
  if (input.code.size() > 64 && (input.code.starts_with("\xED\x43\x4E\x7F") || input.code.starts_with("BC\xC0\xDE"))) {
    return NVJITLINK_INPUT_LTOIR;
  }
  refuse("{} is not LTO-IR; make it with `nvcc -dlto -dc` or NVRTC's -dlto, or link it as source or PTX", input.name);
}

}  // namespace

Output link_here(const LinkRequest& request) {
  const Linker& linker = load_linker(request.library);
  nvJitLinkHandle handle = nullptr;
  const auto destroy = [&](nvJitLinkHandle* owned) {
    if (*owned != nullptr) linker.nvJitLinkDestroy(owned);
  };
  const std::unique_ptr<nvJitLinkHandle, decltype(destroy)> owner(&handle, destroy);

  const auto check = [&](nvJitLinkResult result, std::string_view step) {
    const std::string log = as_text(fetch(handle, linker.nvJitLinkGetErrorLogSize, linker.nvJitLinkGetErrorLog));
    if (result == NVJITLINK_SUCCESS && log.find("error") == std::string::npos) return;
    const bool is_about_symbols = log.find("Undefined reference") != std::string::npos ||
                                  log.find("Unresolved extern") != std::string::npos ||
                                  log.find("ultipl") != std::string::npos;
    const std::string advice =
        is_about_symbols
            ? "Each function that the kernel calls must be defined once, with the same name and linkage."
            : fmt::format("nvJitLink {} takes LTO-IR from CUDA {}.0 to {}, and PTX up to {}, for {} or an earlier GPU.",
                          linker.version.text(), linker.version.major, linker.version.text(), linker.version.text(),
                          request.target);
    fail(Status::compile_failed, "cannot link {} for {} (error {} while {}):\n{}\n{}", request.name, request.target,
         static_cast<int>(result), step, trim(log), advice);
  };

  std::vector<std::string> options = request.options;
  std::optional<FileInMemory> controls;
  if (!request.controls.empty())
    options.push_back("-Xptxas=--apply-controls=" + controls.emplace(request.controls).path());
  check(linker.nvJitLinkCreate(&handle, static_cast<std::uint32_t>(options.size()), pointers_to(options).data()),
        "starting");
  for (const LinkInput& input : request.inputs) {
    const std::size_t size = input.code.size() + (input.kind == LinkInput::Kind::ptx ? 1 : 0);
    check(linker.nvJitLinkAddData(handle, type_of(input), input.code.c_str(), size, input.name.c_str()),
          "reading " + input.name);
  }
  check(linker.nvJitLinkComplete(handle), "linking");
  ExitGate::arm();
  Output output;
  if (std::ranges::count(options, "-ptx") > 0) {
    output.ptx = as_text(fetch(handle, linker.nvJitLinkGetLinkedPtxSize, linker.nvJitLinkGetLinkedPtx));
  } else {
    output.code = fetch(handle, linker.nvJitLinkGetLinkedCubinSize, linker.nvJitLinkGetLinkedCubin);
  }
  output.log = as_text(fetch(handle, linker.nvJitLinkGetInfoLogSize, linker.nvJitLinkGetInfoLog));
  return output;
}

Version linker_version_here(const fs::path& library) { return load_linker(library).version; }

}  // namespace tilemint::compiler
