#include "compiler/nvrtc.hpp"

#include <algorithm>

#include "base/fail.hpp"
#include "base/immortal.hpp"
#include "base/log.hpp"
#include "base/once_table.hpp"
#include "base/text.hpp"
#include "compiler/assembler.hpp"
#include "compiler/helpers.hpp"
#include "tilemint/info.hpp"

namespace tilemint::compiler {
namespace {

NvrtcFiles files_of(const Toolkit& toolkit) { return {toolkit.require_nvrtc().path, toolkit.builtins}; }

/// The text under a #line, so that messages and line information give that name.
std::string under_name(std::string_view name, std::string_view text) {
  std::string named = "#line 1 \"";
  for (const char c : name) {
    if (c == '"' || c == '\\') named += '\\';
    named += c == '\n' || c == '\r' ? ' ' : c;
  }
  named.append("\"\n");
  // NVRTC takes the byte FF, a letter in Latin-1 and CP1251, for the end of the file. In a literal this is the same
  // byte.
  for (const std::string_view piece : split(text, "\xFF"))
    named.append(piece.data() == text.data() ? "" : "\\377").append(piece);
  return named;
}

/// The same, as a file in the job's folder that a profiler can open. `digest` covers the text.
std::string as_file(const Job& job, const Digest& digest, const fs::path& name, std::string_view text) {
  const fs::path path = job.source_folder / digest.hex().substr(0, 12) / name;
  try {
    if (!is_file(path)) {
      make_private_folder(path.parent_path());
      replace_file(path, text);
    }
  } catch (const std::system_error& error) {
    warn_once(job.source_folder, fmt::format("a profiler will not find the kernels' sources: {}", error.what()));
  }
  return under_name(path.string(), text);
}

std::string text_for(const Job& job, const SourceFile& file) {
  if (job.source_folder.empty()) return under_name(file.shown_name, file.text);
  if (!file.path.empty()) return under_name(file.path.string(), file.text);
  const fs::path name = fs::path(file.shown_name).filename();
  return as_file(job, job.sources->digest, name.has_extension() ? name : "source.cuh", file.text);
}

std::string text_for(const Job& job, const EmbeddedFile& file) {
  return job.source_folder.empty() ? std::string(file.text) : as_file(job, embedded_digest(), file.name, file.text);
}

std::vector<std::string> all_options(const Toolkit& toolkit, const Job& job) {
  std::vector<std::string> options{"-arch=" + job.target.name(), "-std=c++20", "-default-device",
                                   "--no-source-include"};
  if (job.for_linking) {
    options.insert(options.end(), {"-dlto", "-rdc=true"});
  } else {
    options.emplace_back("--ptxas-options=-v");
  }
  if (!job.sources->outside.empty() || toolkit.assembler) {
    for (const fs::path& folder : toolkit.include_folders) options.push_back("-I" + folder.string());
  }
  std::ranges::copy_if(job.options, std::back_inserter(options),
                       [](const std::string& option) { return !option.starts_with(assembler_prefix); });
  return options;
}

bool is_for_assembler(const Job& job) { return std::ranges::count(job.options, host_option()) > 0; }

CompileRequest request_for(const Toolkit& toolkit, const Job& job) {
  CompileRequest request{
      files_of(toolkit),
      job.name,
      job.target.name(),
      job.source_folder.empty() ? job.text : as_file(job, Digest::of(job.text), "entry.cu", job.text),
      job.name_expression,
      is_for_assembler(job) ? "" : job.controls,
      job.for_linking,
      all_options(toolkit, job)};
  for (const SourceFile& file : job.sources->files) {
    request.header_names.push_back(file.include_name);
    request.header_texts.push_back(text_for(job, file));
  }
  for (const EmbeddedFile* file : headers_of(job).files()) {
    request.header_names.emplace_back(file->name);
    request.header_texts.push_back(text_for(job, *file));
  }
  return request;
}

}  // namespace

BuiltinHeaders headers_of(const Job& job) {
  BuiltinHeaders headers = job.sources->headers;
  headers.add_includes_of(job.text);
  return headers;
}

std::string task_of(std::string_view verb, const Job& job) {
  return fmt::format("{} {} for {}", verb, job.name, job.target.name());
}

Output compile(const Toolkit& toolkit, const Job& job) {
  if (const auto why = job.controls.empty() ? std::nullopt : why_no_controls(toolkit))
    fail(Status::no_compiler, "cannot compile {}: {}", job.name, *why);
  return submit(request_for(toolkit, job), task_of("compile", job));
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
