#include "compiler/linker.hpp"

#include "base/fail.hpp"
#include "base/immortal.hpp"
#include "base/once_table.hpp"
#include "base/text.hpp"
#include "compiler/helpers.hpp"
#include "tilemint/info.hpp"

namespace tilemint::compiler {
namespace {

/// Throws if it is too old for NVRTC.
Version linker_version(const Toolkit& toolkit) {
  const fs::path& path = toolkit.require_linker().path;
  const Version linker = immortal<OnceTable<fs::path, Version>>().get(path, [&] {
    return submit(VersionRequest{{}, path}, "load " + path.string()).version;
  });
  if (const Version compiler = nvrtc_version(toolkit); linker.number() < compiler.number()) {
    fail(Status::no_compiler,
         "nvJitLink {} ({}) is older than NVRTC {} ({}), so it cannot read that compiler's output; install nvJitLink "
         "{} or a later {}.x",
         linker.text(), path.string(), compiler.text(), toolkit.require_nvrtc().path.string(), compiler.text(),
         compiler.major);
  }
  return linker;
}

Output link_with(const Job& job, std::vector<std::string> options, const std::vector<LinkInput>& inputs) {
  const Toolkit& toolkit = job.includes->toolkit();
  linker_version(toolkit);
  options.insert(options.end(), {"-arch=" + job.target.name(), "-no-cache", "-verbose", "-Xptxas=-v"});
  for (const std::string& option : job.options) {
    if (option.starts_with("--ptxas-options=") || option.starts_with("-Xptxas="))
      options.push_back("-Xptxas" + option.substr(option.find('=')));
  }
  if (!job.source_folder.empty()) options.emplace_back("-lineinfo");
  return submit(LinkRequest{toolkit.require_linker().path, job.name, job.target.name(), job.controls, options, inputs},
                task_of("link", job));
}

}  // namespace

LinkInput cleaned(LinkInput input, std::string_view user) {
  if (input.code.empty()) refuse("{}: the link input {} is empty", user, input.name);
  if (input.kind == LinkInput::Kind::lto_ir) return input;
  while (input.code.ends_with('\0')) input.code.pop_back();  // NVRTC counts the terminator of its PTX
  input.code = clean_text(input.code, input.name);
  return input;
}

Output link(const Job& job, const std::vector<LinkInput>& inputs) { return link_with(job, {"-lto"}, inputs); }

Output reassemble(const Job& job, const std::vector<LinkInput>& modules) {
  std::vector<std::string> options;
  for (std::string_view option : job.options) {
    if (option.starts_with("--")) option.remove_prefix(1);
    if (option.starts_with("-maxrregcount=")) options.emplace_back(option);
    if (option.starts_with("-fmad=")) options.push_back(fmt::format("-Xptxas=-{}", option));
    if (option == "-lineinfo" || option == "-generate-line-info") options.emplace_back("-lineinfo");
  }
  return link_with(job, std::move(options), modules);
}

std::vector<LinkInput> linked_ptx(const Job& job, const std::vector<LinkInput>& inputs) {
  LinkRequest request{job.includes->toolkit().require_linker().path,
                      job.name,
                      job.target.name(),
                      "",
                      {"-arch=" + job.target.name(), "-lto", "-ptx", "-no-cache"},
                      {}};
  std::vector<LinkInput> modules;
  for (const LinkInput& input : inputs)
    (input.kind == LinkInput::Kind::ptx ? modules : request.inputs).push_back(input);
  modules.push_back({LinkInput::Kind::ptx, submit(request, task_of("link", job)).ptx, job.name});
  return modules;
}

}  // namespace tilemint::compiler

tilemint::Component tilemint::nvjitlink_info() {
  try {
    const compiler::Toolkit& toolkit = compiler::toolkit();
    return {compiler::linker_version(toolkit).text(), toolkit.require_linker().path, ""};
  } catch (const Error& error) {
    return {"", "", error.what()};
  }
}
