#pragma once

#include "compiler/request.hpp"
#include "compiler/sources.hpp"
#include "compiler/toolkit.hpp"
#include "tilemint/target.hpp"

namespace tilemint::compiler {

struct Job {
  std::string name;  ///< For messages.
  std::string text;
  const Sources* sources = nullptr;  ///< What `text` may include, besides the built-in headers.
  Target target;
  std::vector<std::string> options;
  std::string name_expression;  ///< An expression whose symbol is wanted, if any.
  bool for_linking = false;     ///< Make LTO-IR instead of a cubin.
  std::string controls{};       ///< The bytes of a control file for ptxas, if any.
  fs::path source_folder{};     ///< Unless it is empty, sources that have no file get one there, for line information.
};

/// The only built-in headers that the compiler sees.
BuiltinHeaders headers_of(const Job& job);

/// Such as "compile k for sm_80".
std::string task_of(std::string_view verb, const Job& job);

/// Any number of compiles may run at once.
Output compile(const Toolkit& toolkit, const Job& job);

Version nvrtc_version(const Toolkit& toolkit);

/// Null if its ptxas applies control files, or if there is no NVRTC at all.
std::optional<std::string> why_no_controls(const Toolkit& toolkit);

}  // namespace tilemint::compiler
