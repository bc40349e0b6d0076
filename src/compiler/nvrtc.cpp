#include "compiler/nvrtc.hpp"

#include <algorithm>
#include <array>

#include "base/fail.hpp"
#include "base/immortal.hpp"
#include "base/once_table.hpp"
#include "base/tensor/dtype.hpp"
#include "base/text.hpp"
#include "compiler/assembler.hpp"
#include "compiler/helpers.hpp"
#include "compiler/standard_headers.hpp"
#include "compiler/virtual_files.hpp"
#include "tilemint/info.hpp"

namespace tilemint::compiler {
namespace {

NvrtcFiles files_of(const Toolkit& toolkit) { return {toolkit.require_nvrtc().path, toolkit.builtins}; }

bool sets_standard(std::string_view option) { return option.starts_with("-std") || option.starts_with("--std"); }

struct SplitOptions {
  std::map<std::string, std::string> macros;
  std::vector<std::string> others;
};

SplitOptions split_options(const std::vector<std::string>& options) {
  constexpr std::array<std::string_view, 4> starts{"-D", "--define-macro", "-U", "--undefine-macro"};
  SplitOptions split;
  for (std::size_t i = 0; i < options.size(); ++i) {
    std::string_view rest = trim(options[i]);
    const auto* const start = std::ranges::find_if(starts, [&](std::string_view one) { return rest.starts_with(one); });
    if (start == starts.end()) {
      split.others.push_back(options[i]);
      continue;
    }
    rest.remove_prefix(std::min(rest.find_first_not_of("= ", start->size()), rest.size()));
    if (rest.empty() && i + 1 < options.size()) rest = trim(options[++i]);
    const std::string name(leading_identifier(rest));
    if (name.empty() || rest.find('\n') != std::string_view::npos || rest.ends_with('\\'))
      refuse("the compiler option {} is not a macro's name, or name=value on one line", options[i]);
    split.macros[name] = start - starts.begin() < 2 ? rest : "";
  }
  return split;
}

/// Whether it may be meant for the header that NVRTC includes by itself. Any other could only break that.
bool configures_compiler(std::string_view macro) {
  return macro.starts_with('_') || macro.starts_with("CUDA") || macro.starts_with("NV") || macro == "NDEBUG";
}

std::vector<std::string> all_options(const Job& job) {
  std::string architecture = job.target.name();
  if (job.stops_at_ptx) architecture.replace(0, 2, "compute");
  std::vector<std::string> options{"-arch=" + architecture, "-default-device",
                                   fmt::format("-I{}", virtual_include_folder)};
  if (std::ranges::none_of(job.options, sets_standard)) options.emplace_back("-std=c++20");
  if (job.for_linking) {
    options.insert(options.end(), {"-dlto", "-rdc=true"});
  } else {
    options.emplace_back("--ptxas-options=-v");
  }
  const auto [macros, others] = split_options(job.options);
  for (const auto& [name, definition] : macros) {
    if (configures_compiler(name)) options.push_back(definition.empty() ? "-U" + name : "-D" + definition);
  }
  std::ranges::copy_if(others, std::back_inserter(options),
                       [](const std::string& option) { return !option.starts_with(assembler_prefix); });
  return options;
}

bool is_for_assembler(const Job& job) { return std::ranges::count(job.options, host_option()) > 0; }

/// The same error, with advice if it is about a header that is missing.
Error with_advice(const Error& error) {
  const std::string_view message = error.what();
  constexpr std::string_view opening = "open source file \"";
  const std::size_t at = message.find(opening);
  const std::string_view rest = at == std::string_view::npos ? "" : message.substr(at + opening.size());
  const std::string_view place = split(message.substr(0, at), "\n").back();
  const std::string advice = advice_for_missing_header(rest.substr(0, rest.find('"')), place);
  return advice.empty() ? error : Error(error.status(), fmt::format("{}\n{}", message, advice));
}

Output run_nvrtc(const Job& job, bool only_preprocesses, std::string ptx = "") {
  VirtualFiles files(job.includes, {job.language_macros, job.source_folder, only_preprocesses});
  const std::string text = whole_text(job);
  const CompileRequest request{files_of(job.includes->toolkit()),
                               job.name,
                               job.target.name(),
                               std::string(virtual_entry),
                               files.entry_text(text),
                               job.name_expression,
                               is_for_assembler(job) || job.stops_at_ptx ? "" : job.controls,
                               job.for_linking,
                               all_options(job),
                               files.included_by_entry(text),
                               only_preprocesses,
                               std::move(ptx)};
  try {
    return submit(request, task_of("compile", job), [&](const std::string& path) { return files.read(path); });
  } catch (const Error& error) {
    throw with_advice(error);
  }
}

}  // namespace

std::map<std::string, std::string> macros_in(const std::vector<std::string>& options) {
  return split_options(options).macros;
}

std::set<std::string> macro_names(const Job& job) {
  const std::set<std::string_view> of_files = job.includes->macros();
  std::set<std::string> names(of_files.begin(), of_files.end());
  for (const auto& [name, definition] : macros_in(job.options)) names.insert(name);
  return names;
}

// A user's macro may have any name, such as A or rank. NVRTC lacks push_macro, so our headers come before them all.
std::string whole_text(const Job& job) {
  std::string text = job.prelude;
  for (const auto& [name, definition] : macros_in(job.options)) {
    if (configures_compiler(name)) continue;
    const std::size_t equals = std::min(definition.find('='), definition.size());
    text += fmt::format("#undef {}\n", name);
    if (!definition.empty()) {
      text += fmt::format("#define {} {}\n", definition.substr(0, equals),
                          equals < definition.size() ? definition.substr(equals + 1) : "1");
    }
  }
  return text + job.text;
}

std::string task_of(std::string_view verb, const Job& job) {
  return fmt::format("{} {} for {}", verb, job.name, job.target.name());
}

Output compile(const Job& job) {
  const Toolkit& toolkit = job.includes->toolkit();
  if (const auto why = job.controls.empty() ? std::nullopt : why_no_controls(toolkit))
    fail(Status::no_compiler, "cannot compile {}: {}", job.name, *why);
  // nvcc declares int32_t, INFINITY and their like unasked, but source for NVRTC often has its own, which would clash.
  // So such a name is declared once the compiler has missed it. What --minimal left out comes back too.
  for (Job amended = job;;) {
    try {
      return run_nvrtc(amended, false);
    } catch (const Error& error) {
      const std::size_t size = amended.text.size();
      for (const std::string& line : lines_for_undefined_names(error.what(), toolkit.has_libcudacxx)) {
        if (amended.text.find(line) == std::string::npos) amended.text.insert(0, line);
      }
      const bool is_about_source = std::string_view(error.what()).find("): error") != std::string_view::npos;
      const bool was_minimal = is_about_source && std::erase(amended.options, "--minimal") > 0;
      if (amended.text.size() == size && !was_minimal) throw;
    }
  }
}

bool can_assemble_ptx(const Job& job) {
  constexpr std::array<std::string_view, 6> starts{"-G",   "--device-debug", "--device-c", "--relocatable",
                                                   "-ewp", "--extensible"};
  return std::ranges::none_of(job.options, [&](std::string_view option) {
    return std::ranges::any_of(starts, [&](std::string_view start) { return trim(option).starts_with(start); });
  });
}

// NVRTC takes no PTX, but its ptxas takes further files. So this compiles an empty source, with the same options.
Output assemble_ptx(const Job& job, const std::string& ptx) {
  Job empty{.name = job.name,
            .text = "",
            .includes = job.includes,
            .target = job.target,
            .options = job.options,
            .controls = job.controls};
  if (std::ranges::count(empty.options, "--minimal") == 0) empty.options.emplace_back("--minimal");
  try {
    return run_nvrtc(empty, false, ptx);
  } catch (const Error& error) {
    constexpr std::string_view before = "PTX, line ";
    const std::string_view message = error.what();
    const std::size_t at = message.find(before);
    if (at == std::string_view::npos) throw;
    const std::string_view number = split(message.substr(at + before.size()), ";").front();
    std::string_view rest = ptx;
    for (std::int64_t line = parse_integer(number).value_or(1); line > 1; --line)
      rest.remove_prefix(rest.find('\n') + 1);
    fail(error.status(), "{}\nLine {} of the PTX is: {:.200}", message, number, trim(rest.substr(0, rest.find('\n'))));
  }
}

std::optional<Outline> preprocess(const Job& job) {
  const std::string text = run_nvrtc(job, true).code;
  if (text.empty()) return std::nullopt;
  Outline outline;
  outline.is_preprocessed = true;
  outline.add(tokenize(marked_parts(text)));
  for (int i = 0; const auto& [includer, name] : job.includes->lookups()) {
    const SourceFile* const file = job.includes->file(i++);
    if (file != nullptr) outline.note_include(name, file, includer != Lookup::from_builtin);
    outline.is_portable |= name == portable_header;
  }
  for (const std::string& macro : macro_names(job)) {
    if (find_dtype(macro)) outline.type_words.emplace_back(macro);
  }
  for (const SourceFile* file : job.includes->files()) {
    if (file->origin == SourceFile::Origin::builtin && may_declare_kernels(*file)) outline.add(tokenize(file->text));
  }
  return outline;
}

Version nvrtc_version(const Toolkit& toolkit) {
  const NvrtcFiles files = files_of(toolkit);
  return immortal<OnceTable<fs::path, Version>>().get(
      files.library, [&] { return submit(VersionRequest{files}, "load " + files.library.string()).version; });
}

std::optional<std::string> why_no_controls(const Toolkit& toolkit) {
  constexpr Version first{13, 3};  // an earlier ptxas takes the option, and does nothing with it
  if (!toolkit.nvrtc || nvrtc_version(toolkit).number() >= first.number()) return std::nullopt;
  return fmt::format("a control file needs NVRTC {} or newer, and {} is {}", first.text(), toolkit.nvrtc->path.string(),
                     nvrtc_version(toolkit).text());
}

}  // namespace tilemint::compiler

tilemint::Component tilemint::nvrtc_info() {
  try {
    const compiler::Toolkit& toolkit = compiler::toolkit();
    return {compiler::nvrtc_version(toolkit).text(), toolkit.require_nvrtc().path, ""};
  } catch (const Error& error) {
    return {"", "", error.what()};
  }
}
