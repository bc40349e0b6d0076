#include "compiler/instance.hpp"

#include <algorithm>
#include <array>

#include "base/fail.hpp"
#include "base/tensor/dtype.hpp"
#include "base/text.hpp"
#include "compiler/symbol.hpp"

namespace tilemint::compiler {
namespace {

using Kind = TemplateParameter::Kind;

// Generated code reaches the language by this name, since plain CUDA may well have its own global called `tile`.
constexpr std::string_view language = "tilemint_tile";

/// Splits "name<1, b=2>", and puts its arguments before the others. Those without a name get an empty one.
std::string take_arguments(std::string_view text, std::vector<TemplateArgument>& arguments) {
  const std::vector<Token> tokens = tokenize(text);
  const auto open = static_cast<std::size_t>(std::ranges::find(tokens, "<") - tokens.begin());
  Tokens rest = Tokens(tokens).subspan(open);
  std::vector<Tokens> items;
  if (open == 0 || (!rest.empty() && (!take_angle_list(rest, items) || !rest.empty()))) {
    refuse("'{}' is not a kernel's name; write it as name or name<arguments>", text);
  }
  auto position = arguments.begin();
  for (const Tokens item : items) {
    const bool named = item.size() > 1 && item[1] == "=";
    position = arguments.emplace(position, named ? std::string(item[0]) : "", spell(item.subspan(named ? 2 : 0))) + 1;
  }
  return spell(Tokens(tokens).first(open));
}

std::string list_parameters(const Declaration& declaration) {
  std::vector<std::string> names;
  for (const TemplateParameter& parameter : declaration.parameters) names.push_back(parameter.name);
  return names.empty() ? "it has none" : "it has " + join(names, ", ");
}

/// The text given for each parameter, or "". Parameters after the last one given are left out.
std::vector<std::string> assign(const Declaration& declaration, const std::vector<TemplateArgument>& arguments) {
  const auto& parameters = declaration.parameters;
  std::vector<std::string> values(parameters.size());
  std::size_t next = 0;
  for (const TemplateArgument& argument : arguments) {
    const auto named = std::ranges::find(parameters, argument.name, &TemplateParameter::name);
    const std::size_t index = argument.name.empty() ? next : static_cast<std::size_t>(named - parameters.begin());
    if (index >= parameters.size()) {
      refuse("{} has no template parameter {}; {}", declaration.name,
             argument.name.empty() ? "for " + argument.text : "'" + argument.name + "'", list_parameters(declaration));
    }
    const TemplateParameter& parameter = parameters[index];
    if (trim(argument.text).empty()) refuse("{}: the template argument {} is empty", declaration.name, parameter.name);
    check_fragment(argument.text, fmt::format("{}: the template argument {}", declaration.name, parameter.name));
    if (!values[index].empty() && !parameter.is_pack) {
      refuse("{}: the template argument {} is given twice", declaration.name, parameter.name);
    }
    values[index] += (values[index].empty() ? "" : ", ") + argument.text;
    next = parameter.is_pack ? index : index + 1;
  }
  for (std::size_t i = 0; i < values.size(); ++i) {
    if (values[i].empty() && parameters[i].default_value.empty() && !parameters[i].is_pack) {
      refuse("{}: the template argument {} is missing, and has no default", declaration.name, parameters[i].name);
    }
  }
  while (!values.empty() && values.back().empty()) values.pop_back();
  return values;
}

/// A name for a parameter's value, so that a later parameter's default can use it.
std::string define(const Declaration& declaration, const TemplateParameter& parameter, const std::string& name,
                   const std::string& value) {
  const bool is_number = parse_integer(value) || value == "true" || value == "false";
  const bool is_type = find_dtype(value) || value.starts_with(language);
  if (parameter.kind == Kind::type && is_number) {
    refuse("{}: the template parameter {} is a type, but was given {}", declaration.name, name, value);
  }
  // A parameter with a concept reads like a value, so there the argument decides.
  const bool is_builtin_value = find_dtype(parameter.type) || parameter.type == "unsigned" || parameter.type == "auto";
  if (parameter.kind == Kind::type || (is_type && !is_builtin_value))
    return fmt::format("using {} = {};\n", name, value);
  if (is_type)
    refuse("{}: the template parameter {} is a value of {}, but was given a type", declaration.name, name,
           parameter.type);
  // Braces refuse a number that does not fit.
  return is_number ? fmt::format("constexpr {} {}{{{}}};\n", parameter.type, name, value)
                   : fmt::format("constexpr {} {} = {};\n", parameter.type, name, value);
}

/// CUDA Tile takes only NVIDIA's own narrow floats. Returns any other value as it is, and notes the header of such a
/// type.
std::string for_cuda_tile(const std::string& value, std::vector<std::string>& headers) {
  struct TypePair {
    std::string_view ours, theirs, header;
  };
  constexpr std::array<TypePair, 6> pairs{{{"f16", "__half", "cuda_fp16.h"},
                                           {"bf16", "__nv_bfloat16", "cuda_bf16.h"},
                                           {"tf32", "__nv_tf32", "cuda_tf32.h"},
                                           {"e4m3", "__nv_fp8_e4m3", "cuda_fp8.h"},
                                           {"e5m2", "__nv_fp8_e5m2", "cuda_fp8.h"},
                                           {"e8m0", "__nv_fp8_e8m0", "cuda_fp8.h"}}};
  for (const auto& [ours, theirs, header] : pairs) {
    if (value != theirs && value != fmt::format("{}::{}", language, ours) && !(ours == "tf32" && value == ours))
      continue;
    headers.emplace_back(header);
    return std::string(theirs);
  }
  return value;
}

std::string without_language(const std::string& text) { return text.starts_with("tile::") ? text.substr(6) : text; }

}  // namespace

Instantiator::Instantiator(const Sources& sources)
    : main_include_(sources.files[0].include_name),
      shown_name_(sources.files[0].shown_name),
      uses_language_(sources.uses_language),
      uses_cuda_tile_(std::ranges::count(sources.outside, "cuda_tile.h") > 0) {
  std::vector<std::string_view> texts = sources.builtin;
  for (const SourceFile& file : sources.files) texts.emplace_back(file.text);
  for (const std::string_view text : texts) {
    const std::vector<Token> tokens = tokenize(text);
    for (Declaration& declaration : find_declarations(tokens)) declarations_.push_back(std::move(declaration));
    for (const Token token : tokens) {
      if (find_dtype(token)) identifiers_.emplace(token);
    }
  }
  uses_cuda_tile_ |= std::ranges::any_of(declarations_, &Declaration::is_cuda_tile);
}

Declaration Instantiator::find(const std::string& name) const {
  std::vector<Declaration> matches;
  std::set<std::string> kernels;
  for (const Declaration& declaration : declarations_) {
    if (declaration.looks_like_kernel) kernels.insert(declaration.full_name());
    if (("::" + declaration.full_name()).ends_with(name.starts_with("::") ? name : "::" + name))
      matches.push_back(declaration);
  }
  if (matches.empty()) {
    refuse("{} has no kernel named '{}'; it has {}", shown_name_, name,
           kernels.empty() ? "none" : join({kernels.begin(), kernels.end()}, ", "));
  }
  const auto exact = std::ranges::find(matches, name, &Declaration::full_name);
  Declaration found = exact != matches.end() ? *exact : matches[0];
  for (const Declaration& other : matches) {
    if (other.scope != found.scope && exact == matches.end()) {
      refuse("'{}' may be {} or {}; give its namespace", name, found.full_name(), other.full_name());
    }
    // A forward declaration and the definition may each hold some of the names and defaults.
    if (other.scope != found.scope || other.parameters.size() != found.parameters.size()) continue;
    for (std::size_t i = 0; i < found.parameters.size(); ++i) {
      if (found.parameters[i].name.empty()) found.parameters[i].name = other.parameters[i].name;
      if (found.parameters[i].default_value.empty())
        found.parameters[i].default_value = other.parameters[i].default_value;
    }
  }
  return found;
}

/// A type may be given by any of its spellings, unless the source has a meaning of its own for that word.
std::string Instantiator::spell_argument(const std::string& text, bool is_plain) const {
  std::string spelled = text;
  const auto dtype = find_dtype(text);
  if (dtype && (!identifiers_.contains(text) || (!is_plain && text == name_of(*dtype))))
    spelled = device_name_of(*dtype);
  const bool is_element_type = spelled.starts_with("tile::") && find_dtype(without_language(spelled));
  return is_element_type ? fmt::format("{}::{}", language, without_language(spelled)) : spelled;
}

Instance Instantiator::instantiate(std::string_view name, std::vector<TemplateArgument> arguments) const {
  const Declaration declaration = find(take_arguments(name, arguments));
  const std::vector<std::string> values = assign(declaration, arguments);
  const bool is_plain = declaration.is_function;
  if (!is_plain && !uses_language_) {
    refuse("{} is a struct, so it must be a tile kernel, but {} does not include \"tile/tile.cuh\"", name, shown_name_);
  }

  const std::string scope = declaration.scope + (declaration.scope.empty() ? "" : "::") + "tilemint_arguments";
  std::string definitions = uses_language_ ? "using namespace ::tile::detail::argument_names;\n" : "";
  std::vector<std::string> passed;
  std::vector<std::string> shown;
  std::vector<std::string> headers;
  for (std::size_t i = 0; i < values.size(); ++i) {
    const TemplateParameter& parameter = declaration.parameters[i];
    const std::string alias = parameter.name.empty() ? fmt::format("unnamed_{}", i) : parameter.name;
    std::string value = values[i].empty() ? parameter.default_value : spell_argument(values[i], is_plain);
    if (declaration.is_cuda_tile) value = for_cuda_tile(value, headers);
    if (parameter.kind != Kind::verbatim) definitions += define(declaration, parameter, alias, value);
    passed.push_back(parameter.kind == Kind::verbatim ? value : fmt::format("::{}::{}", scope, alias));
    if (!values[i].empty()) shown.push_back(alias + "=" + without_language(values[i]));
  }
  const std::string kernel =
      "::" + declaration.full_name() + (declaration.is_template ? "< " + join(passed, ", ") + ">" : "");

  Instance instance{
      .shown_name = declaration.name + (shown.empty() ? "" : "<" + join(shown, ", ") + ">"),
      .text = uses_language_
                  ? fmt::format("#include \"{}\"\n#include \"tile/tile.cuh\"\nnamespace {} = tile;\n", main_include_,
                                language)
                  : fmt::format("#define tile {}\n#include \"tile/gpu/describe.cuh\"\n#undef tile\n#include \"{}\"\n",
                                language, main_include_),
      .symbol = is_plain ? "&" + kernel : symbol_for(declaration.name, shown),
      .is_plain = is_plain,
      .is_cuda_tile = declaration.is_cuda_tile,
      .uses_cuda_tile = uses_cuda_tile_,
      .headers = headers};
  for (const std::string& header : headers) instance.text.insert(0, fmt::format("#include <{}>\n", header));
  instance.text += fmt::format("namespace {} {{\n{}}}\n", scope, definitions);
  const std::string description =
      fmt::format("extern \"C\" __constant__ {}::abi::Description {}", language, description_symbol);
  if (is_plain) {
    instance.text +=
        fmt::format("{} = {}::detail::describe_function(decltype(&{}){{}});\n", description, language, kernel);
  } else {
    instance.text += fmt::format(
        "namespace {0} {{ using TilemintEntry = {1}::detail::Entry<{2}>; }}\n"
        "using {0}::TilemintEntry;\n"
        "{3} = TilemintEntry::description;\n"
        "extern \"C\" __global__ void __launch_bounds__(TilemintEntry::Plan::threads, "
        "TilemintEntry::Plan::resident_blocks)\n"
        "{4}(const __grid_constant__ TilemintEntry tilemint_entry) {{ tilemint_entry.start(); }}\n",
        scope, language, kernel, description, instance.symbol);
  }
  return instance;
}

}  // namespace tilemint::compiler

tilemint::TemplateArgument::TemplateArgument(std::string name, DType type)
    : name(std::move(name)), text(device_name_of(type)) {}
