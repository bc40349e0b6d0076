// The tasks of the compilers and their result, which can pass between processes.
#pragma once

#include <tuple>
#include <variant>

#include "base/os/channel.hpp"
#include "compiler/toolkit.hpp"
#include "tilemint/error.hpp"
#include "tilemint/template.hpp"

namespace tilemint::compiler {

/// What a helper says first. It changes whenever the messages below do.
inline constexpr std::string_view helper_greeting = "tilemint-compiler 5";

struct NvrtcFiles {
  fs::path library;
  fs::path builtins;  ///< It may be empty.

  static auto fields(auto& r) { return std::tie(r.library, r.builtins); }
};

/// A file that NVRTC reads in place of a real one: see virtual_files.hpp.
struct VirtualFile {
  std::string path;
  std::string text;

  static auto fields(auto& r) { return std::tie(r.path, r.text); }
};

/// Gives the file at a path, and any others that will be wanted next. None if there is no such file.
using ReadFile = std::function<std::vector<VirtualFile>(const std::string& path)>;

/// One call of NVRTC.
struct CompileRequest {
  NvrtcFiles nvrtc;
  std::string name;  ///< For messages.
  std::string target;
  std::string path;  ///< Of the text.
  std::string text;
  std::string name_expression{};
  std::string controls{};
  bool for_linking = false;
  std::vector<std::string> options{};
  std::vector<VirtualFile> files{};  ///< Those that are sure to be wanted, which saves asking for them.
  bool only_preprocesses = false;    ///< The Output's code is then the text; or empty, if this NVRTC does not give it.
  std::string ptx{};                 ///< A module that NVRTC's ptxas assembles along with the text's own.

  static auto fields(auto& r) {
    return std::tie(r.nvrtc, r.name, r.target, r.path, r.text, r.name_expression, r.controls, r.for_linking, r.options,
                    r.files, r.only_preprocesses, r.ptx);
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

/// A helper asks the library for each file, in the middle of a request.
ReadFile files_of_host(const Channel& channel);
/// The reply to such a question. Null if the message is the request's result.
std::optional<Channel::Message> answer_question(const Channel::Message& message, const ReadFile& read);

}  // namespace tilemint::compiler
