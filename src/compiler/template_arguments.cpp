#include "compiler/template_arguments.hpp"

#include <algorithm>
#include <array>
#include <utility>

#include "base/fail.hpp"
#include "base/tensor/dtype.hpp"
#include "base/text.hpp"

namespace tilemint::compiler {
namespace {

using Kind = TemplateParameter::Kind;

/// The element types that C++ lacks.
struct NarrowFloat {
  std::string_view ours, theirs, header, guard;
};

constexpr std::array<NarrowFloat, 6> narrow_floats{{{"f16", "__half", "cuda_fp16.h", "__CUDA_FP16_H__"},
                                                    {"bf16", "__nv_bfloat16", "cuda_bf16.h", "__CUDA_BF16_H__"},
                                                    {"tf32", "__nv_tf32", "cuda_tf32.h", ""},
                                                    {"e4m3", "__nv_fp8_e4m3", "cuda_fp8.h", "__CUDA_FP8_H__"},
                                                    {"e5m2", "__nv_fp8_e5m2", "cuda_fp8.h", "__CUDA_FP8_H__"},
                                                    {"e8m0", "__nv_fp8_e8m0", "cuda_fp8.h", "__CUDA_FP8_H__"}}};

/// By DType. Those that are empty are narrow floats.
constexpr std::array<std::string_view, 13> fundamental_types{
    "double",         "float", "",         "",          "signed char",        "unsigned char", "short",
    "unsigned short", "int",   "unsigned", "long long", "unsigned long long", "bool"};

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

struct Value {
  std::string text;
  bool is_type = false;
};

bool is_integer_type(std::string_view type) {
  const std::string_view last = split(type, " :").back();
  return last == "int" || last == "unsigned" || last == "long" || last == "short" || last == "char" ||
         last == "size_t" || (last.ends_with("_t") && (last.starts_with("int") || last.starts_with("uint")));
}

bool has_name_of_parameter(const std::string& text, const Declaration& declaration) {
  Token previous;
  return std::ranges::any_of(tokenize(text), [&](Token token) {
    const Token before = std::exchange(previous, token);
    return before != "." && before != "::" &&
           std::ranges::count(declaration.parameters, token, &TemplateParameter::name) > 0;
  });
}

std::string define(const Declaration& declaration, const TemplateParameter& parameter, const std::string& name,
                   const Value& given) {
  const auto& [value, is_type] = given;
  const bool is_number = parse_integer(value) || value == "true" || value == "false";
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
  if (!is_integer_type(parameter.type) || value.starts_with('{'))
    return fmt::format("constexpr {} {} = {};\n", parameter.type, name, value);
  // NVRTC only warns of narrowing.
  return fmt::format(
      "constexpr {0} {1} = {2};\n"
      "static_assert(double({1}) == double({2}), \"this template argument does not fit its parameter\");\n",
      parameter.type, name, value);
}

std::string without_language(const std::string& text) { return text.starts_with("tile::") ? text.substr(6) : text; }

/// A type may be given by any of its spellings, unless the source has a meaning of its own for that word.
std::optional<DType> type_meant(const std::string& text, const Outline& outline, const Declaration& declaration) {
  const auto dtype = find_dtype(without_language(text));
  const bool is_own_word = std::ranges::count(outline.type_words, text) > 0;
  return dtype && (!is_own_word || (!declaration.is_function && text == name_of(*dtype))) ? dtype : std::nullopt;
}

/// CUDA Tile takes only NVIDIA's narrow floats, and the language only ours. Plain CUDA gets NVIDIA's if it includes
/// their header.
Value spell_narrow(const NarrowFloat& type, const std::string& text, const Outline& outline,
                   const Declaration& declaration, BoundArguments& bound) {
  if (declaration.is_cuda_tile || text == type.theirs) {
    bound.before.insert(fmt::format("#include <{}>\n", type.header));
    return {std::string(type.theirs), true};
  }
  if (outline.uses_language && (!declaration.is_function || text != "half"))
    return {fmt::format("tilemint_own_{}", type.ours), true};
  if (std::ranges::count(outline.type_headers, type.header) > 0) {
    bound.after.insert(fmt::format("#include <{}>\n", type.header));
    return {std::string(type.theirs), true};
  }
  // One of the toolkit's headers may include it. Ours need C++20.
  bound.needs_narrow_floats = true;
  bound.after.insert(
      fmt::format("#if defined({0}) || __cplusplus < 202002L\n#include <{3}>\nusing tilemint_{1} = {2};\n#else\nusing "
                  "tilemint_{1} = tilemint_own_{1};\n#endif\n",
                  type.guard, type.ours, type.theirs, type.header));
  return {fmt::format("tilemint_{}", type.ours), true};
}

/// Of text that is passed on as it is. Elsewhere, a word such as f16 may be an enumerator of the source's.
bool names_type(std::string_view text, const Outline& outline) {
  return text == "float" || text == "double" || text == "int" || text == "bool" || text == "half" ||
         (outline.uses_language && find_dtype(text));
}

Value spell_value(const std::string& text, const Outline& outline, const Declaration& declaration,
                  BoundArguments& bound) {
  const std::optional<DType> dtype = type_meant(text, outline, declaration);
  for (const NarrowFloat& type : narrow_floats) {
    const bool is_only_theirs = declaration.is_cuda_tile && type.guard.empty() && text == type.ours;
    if ((dtype && name_of(*dtype) == type.ours) || is_only_theirs || (text == type.theirs && declaration.is_function))
      return spell_narrow(type, text, outline, declaration, bound);
  }
  if (!dtype) return {text, names_type(text, outline)};
  return {std::string(fundamental_types.at(static_cast<std::size_t>(*dtype))), true};
}

}  // namespace

BoundArguments::BoundArguments(const Outline& outline, const Declaration& declaration,
                               const std::vector<TemplateArgument>& given)
    : scope(declaration.scope + (declaration.scope.empty() ? "" : "::") + "tilemint_arguments") {
  const std::vector<std::string> values = assign(declaration, given);
  for (std::size_t i = 0; i < values.size(); ++i) {
    const TemplateParameter& parameter = declaration.parameters[i];
    const std::string alias = parameter.name.empty() ? fmt::format("unnamed_{}", i) : parameter.name;
    Value value = values[i].empty() ? Value{parameter.default_value, names_type(parameter.default_value, outline)}
                                    : spell_value(values[i], outline, declaration, *this);
    if (parameter.kind != Kind::verbatim && !values[i].empty() && has_name_of_parameter(value.text, declaration)) {
      outer_definitions +=
          fmt::format(fmt::runtime(parameter.kind == Kind::type ? "using tilemint_{} = {};\n"
                                                                : "constexpr auto tilemint_{} = {};\n"),
                      i, value.text);
      value.text = fmt::format("::{}_given::tilemint_{}", scope, i);
    }
    if (parameter.kind != Kind::verbatim) definitions += define(declaration, parameter, alias, value);
    passed.push_back(parameter.kind == Kind::verbatim ? value.text : fmt::format("::{}::{}", scope, alias));
    if (!values[i].empty()) shown.push_back(alias + "=" + without_language(values[i]));
  }
}

}  // namespace tilemint::compiler

tilemint::TemplateArgument::TemplateArgument(std::string name, DType type)
    : name(std::move(name)), text(device_name_of(type)) {}
