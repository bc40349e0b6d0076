#pragma once

#include "compiler/includes.hpp"
#include "compiler/request.hpp"
#include "compiler/toolkit.hpp"
#include "tilemint/target.hpp"

namespace tilemint::compiler {

struct Job {
  std::string name;  ///< For messages.
  std::string text;
  std::shared_ptr<Includes> includes{};  ///< It answers what `text` includes, and has the toolkit.
  Target target;
  std::vector<std::string> options;
  std::string prelude{};          ///< It comes before the text, and does not see the macros of the options.
  std::string language_macros{};  ///< Lines of #define, which only a source that includes the language sees.
  std::string name_expression{};  ///< An expression whose symbol is wanted, if any.
  bool for_linking = false;       ///< Make LTO-IR instead of a cubin.
  bool stops_at_ptx = false;      ///< Make no cubin yet; see assemble_ptx().
  std::string controls{};         ///< The bytes of a control file for ptxas, if any.
  fs::path source_folder{};  ///< Unless it is empty, sources that have no file get one there, for line information.
};

/// The macros that these options define or undefine, each with its last name=value, or with nothing after a -U.
std::map<std::string, std::string> macros_in(const std::vector<std::string>& options);

/// Those of the job's options, and of the user's files that it has read so far.
std::set<std::string> macro_names(const Job& job);

/// The job's prelude and text, as the compiler gets them.
std::string whole_text(const Job& job);

/// Such as "compile k for sm_80".
std::string task_of(std::string_view verb, const Job& job);

/// Any number of compiles may run at once.
Output compile(const Job& job);

/// Whether the job's options allow assemble_ptx(). Debug information and relocatable code do not.
bool can_assemble_ptx(const Job& job);

/// Makes the cubin of the PTX that the job compiled to, after a change to that.
Output assemble_ptx(const Job& job, const std::string& ptx);

/// The outline of the job's text as the preprocessor leaves it. Null if this NVRTC does not give that.
std::optional<Outline> preprocess(const Job& job);

Version nvrtc_version(const Toolkit& toolkit);

/// Null if its ptxas applies control files, or if there is no NVRTC at all.
std::optional<std::string> why_no_controls(const Toolkit& toolkit);

}  // namespace tilemint::compiler
