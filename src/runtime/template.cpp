#include <algorithm>

#include "base/access.hpp"
#include "base/text.hpp"
#include "compiler/assembler.hpp"
#include "compiler/linker.hpp"
#include "runtime/state.hpp"

namespace tilemint {
namespace {

/// These would bring in files or a target behind the cache key's back.
void check_compiler_option(const std::string& option) {
  if (option.starts_with(compiler::assembler_prefix)) return compiler::check_assembler_option(option);
  const std::string_view text = trim(option);
  for (const std::string_view start : {"-I", "--include-path", "-include", "--pre-include"}) {
    if (text.starts_with(start))
      refuse("the compiler option {} is not allowed; use include folders and #include", option);
  }
  if (text.find("apply-controls") != std::string_view::npos)
    refuse("the compiler option {} is not allowed; give the file's bytes as the option `controls`", option);
  for (const std::string_view start : {"-arch", "--gpu-architecture", "-dlto", "--dlink-time-opt", "-rdc", "-dc"}) {
    if (text.starts_with(start)) refuse("the compiler option {} is not allowed; the library sets it", option);
  }
}

Template template_of(std::string text, const std::string& name, const fs::path& path,
                     const std::vector<fs::path>& folders, bool is_builtin = false) {
  auto tree = std::make_shared<compiler::SourceTree>(compiler::SourceFile::Origin::user, folders);
  const compiler::SourceFile& main = tree->add(std::move(text), name, path);
  return from_state<Template>(
      std::make_shared<const detail::TemplateState>(detail::TemplateState{{std::move(tree), main}, is_builtin}));
}

/// Such as CUB_NAMESPACE_BEGIN.
bool may_hide_behind_toolkit_macro(const compiler::Sources& sources, const std::string& name) {
  const auto mentions = [&](const compiler::SourceFile* file) {
    return std::ranges::count(compiler::tokenize(file->text), name) > 0;
  };
  return sources.outline.uses_toolkit &&
         std::ranges::count(sources.outline.declarations, name, &compiler::Declaration::name) == 0 &&
         std::ranges::any_of(sources.read_ahead, mentions);
}

/// The source as it is written gives the instance, or else at least its name.
void find_instance(detail::KernelDefinition& kernel) {
  const compiler::Sources& sources = kernel.source->sources;
  const bool is_certain =
      kernel.source->is_builtin || sources.is_literal(compiler::macros_in(kernel.options.compiler_options));
  try {
    compiler::Instance instance = compiler::instantiate(sources.outline, kernel.name, sources.main->name);
    kernel.shown_name = instance.shown_name;
    if (is_certain) kernel.instance = std::move(instance);
  } catch (const Error&) {
    if (is_certain && !may_hide_behind_toolkit_macro(sources, kernel.name.unqualified())) throw;
    kernel.shown_name = kernel.name.text();
  }
}

}  // namespace

Template runtime::builtin_template(std::string_view source) {
  const TemplateOptions usual;
  return template_of(clean_text(source, usual.name), usual.name, {}, {}, true);
}

void runtime::check_linking(const detail::KernelDefinition& kernel, const compiler::Instance& instance) {
  if (instance.uses_cuda_tile && !kernel.options.link.empty())
    refuse("{}: source with CUDA Tile code cannot be linked; include the functions", kernel.shown_name);
}

Template Template::from_file(const std::filesystem::path& path, const TemplateOptions& options) {
  return template_of(read_text(path), path, path, options.include_folders);
}

Template Template::from_source(std::string_view source, const TemplateOptions& options) {
  return template_of(clean_text(source, options.name), options.name, {}, options.include_folders);
}

Kernel Template::instantiate(std::string_view name, const std::vector<TemplateArgument>& arguments,
                             const KernelOptions& options) const {
  for (const std::string& option : options.compiler_options) check_compiler_option(option);
  detail::KernelDefinition kernel{state_, {name, arguments}, "", std::nullopt, options, {}};
  find_instance(kernel);
  if (kernel.instance) runtime::check_linking(kernel, *kernel.instance);
  const std::shared_ptr<compiler::SourceTree>& tree = state_->sources.tree;
  for (LinkInput& input : kernel.options.link) {
    input = compiler::cleaned(std::move(input), kernel.shown_name);
    if (input.kind == LinkInput::Kind::source) kernel.linked_sources.emplace_back(tree, input.code, input.name);
  }
  return from_state<Kernel>(std::make_shared<const detail::KernelState>(std::move(kernel)));
}

}  // namespace tilemint
