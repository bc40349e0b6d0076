// The tasks of the compilers and their result, which hold all that they need and so can pass between processes.
#pragma once

#include <tuple>
#include <variant>

#include "base/os/channel.hpp"
#include "compiler/toolkit.hpp"
#include "tilemint/error.hpp"
#include "tilemint/template.hpp"

namespace tilemint::compiler {

/// What a helper says first. It changes whenever the messages below do.
inline constexpr std::string_view helper_greeting = "tilemint-compiler 3";

struct NvrtcFiles {
  fs::path library;
  fs::path builtins;  ///< It may be empty.

  static auto fields(auto& r) { return std::tie(r.library, r.builtins); }
};

/// One call of NVRTC.
struct CompileRequest {
  NvrtcFiles nvrtc;
  std::string name;  ///< For messages.
  std::string target;
  std::string text;
  std::string name_expression{};
  std::string controls{};
  bool for_linking = false;
  std::vector<std::string> options{};
  std::vector<std::string> header_names{};
  std::vector<std::string> header_texts{};

  static auto fields(auto& r) {
    return std::tie(r.nvrtc, r.name, r.target, r.text, r.name_expression, r.controls, r.for_linking, r.options,
                    r.header_names, r.header_texts);
  }
};

/// One link by nvJitLink.
struct LinkRequest {
  fs::path library;
  std::string name;  ///< For messages.
  std::string target;
  std::string controls;
  std::vector<std::string> options;
  std::vector<LinkInput> inputs;

  static auto fields(auto& r) { return std::tie(r.library, r.name, r.target, r.controls, r.options, r.inputs); }
};

/// One run of a program: see run_tool.
struct ToolRequest {
  fs::path program;
  std::vector<std::string> arguments;
  fs::path temporary_folder;

  static auto fields(auto& r) { return std::tie(r.program, r.arguments, r.temporary_folder); }
};

/// The version of nvJitLink if `linker` names it, and otherwise NVRTC's.
struct VersionRequest {
  NvrtcFiles nvrtc;
  fs::path linker{};

  static auto fields(auto& r) { return std::tie(r.nvrtc, r.linker); }
};

using Request = std::variant<CompileRequest, LinkRequest, ToolRequest, VersionRequest>;

/// What a helper may take for one request.
struct MemoryLimit {
  std::uint64_t bytes = 0;  ///< Resident, with those of the programs that it runs.
  std::string message;      ///< Of the Error beyond that.

  static auto fields(auto& r) { return std::tie(r.bytes, r.message); }
};

struct Output {
  std::string code{};
  std::string ptx{};
  std::string log{};
  std::string symbol{};
  std::string tile_ir{};  ///< Of the CUDA Tile kernels, which `code` lacks.
  std::string fault{};    ///< Of a program.
  Version version{};

  static auto fields(auto& r) {
    return std::tie(r.code, r.ptx, r.log, r.symbol, r.tile_ir, r.fault, r.version.major, r.version.minor);
  }
};

Channel::Message to_message(const Request& request, const MemoryLimit& limit);
Channel::Message to_message(const Output& output);
Channel::Message to_message(const Error& error);

std::pair<Request, MemoryLimit> read_request(Channel::Message message);
/// Throws the Error, if the message holds one.
Output read_output(Channel::Message message);

}  // namespace tilemint::compiler
