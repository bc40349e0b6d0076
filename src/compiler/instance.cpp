#include "compiler/instance.hpp"

#include <algorithm>
#include <cstring>

#include "base/fail.hpp"
#include "base/integers.hpp"
#include "base/tensor/dtype.hpp"
#include "base/text.hpp"
#include "compiler/assembler.hpp"
#include "compiler/cubin.hpp"
#include "compiler/symbol.hpp"
#include "compiler/template_arguments.hpp"

namespace tilemint::compiler {
namespace {

std::vector<Declaration> declarations_named(const Outline& outline, const std::string& name) {
  std::vector<Declaration> matches;
  std::ranges::copy_if(outline.declarations, std::back_inserter(matches), [&](const Declaration& one) {
    return ("::" + one.full_name()).ends_with(name.starts_with("::") ? name : "::" + name);
  });
  // A name may leave out inline namespaces.
  if (const std::size_t last = name.rfind("::"); matches.empty() && last != std::string::npos && last > 0) {
    std::ranges::copy_if(outline.declarations, std::back_inserter(matches), [&](const Declaration& one) {
      return one.name == name.substr(last + 2) && one.scope.starts_with(name.substr(0, last + 2));
    });
  }
  // A device function may share its name with a kernel in another namespace.
  if (std::ranges::any_of(matches, &Declaration::looks_like_kernel))
    std::erase_if(matches, [&](const Declaration& match) { return match.is_function && !match.looks_like_kernel; });
  return matches;
}

/// A forward declaration and the definition may each hold some of the names and defaults.
void merge_into(std::vector<Declaration>& overloads, const Declaration& declaration) {
  const auto same = std::ranges::find_if(overloads, [&](const Declaration& one) {
    return std::ranges::equal(one.parameters, declaration.parameters, {}, &TemplateParameter::kind,
                              &TemplateParameter::kind);
  });
  if (same == overloads.end()) return overloads.push_back(declaration);
  for (std::size_t i = 0; i < same->parameters.size(); ++i) {
    TemplateParameter& parameter = same->parameters[i];
    if (parameter.name.empty()) parameter.name = declaration.parameters[i].name;
    if (parameter.default_value.empty()) parameter.default_value = declaration.parameters[i].default_value;
  }
}

std::vector<Declaration> find_overloads(const Outline& outline, const std::string& name, std::string_view source) {
  const std::vector<Declaration> matches = declarations_named(outline, name);
  if (matches.empty()) {
    std::set<std::string> kernels;
    for (const Declaration& declaration : outline.declarations) {
      if (declaration.looks_like_kernel) kernels.insert(declaration.full_name());
    }
    refuse("{} has no kernel named '{}'; it has {}", source, name,
           kernels.empty() ? "none" : join({kernels.begin(), kernels.end()}, ", "));
  }
  const auto exact = std::ranges::find(matches, name, &Declaration::full_name);
  const Declaration& first = exact != matches.end() ? *exact : matches[0];
  std::vector<Declaration> overloads;
  for (const Declaration& match : matches) {
    if (match.scope == first.scope) {
      merge_into(overloads, match);
    } else if (exact == matches.end()) {
      refuse("'{}' may be {} or {}; give its namespace", name, first.full_name(), match.full_name());
    }
  }
  return overloads;
}

/// The first overload that takes the arguments, or else the first of all, which will refuse them.
Declaration find_kernel(const Outline& outline, const KernelName& kernel, std::string_view source) {
  const std::vector<Declaration> overloads = find_overloads(outline, kernel.name, source);
  for (std::size_t i = 0; overloads.size() > 1 && i < overloads.size(); ++i) {
    try {
      const BoundArguments trial(outline, overloads[i], kernel.arguments);
      return overloads[i];
    } catch (const Error&) {
    }
  }
  return overloads[0];
}

/// Nested one by one, since a plain kernel may be compiled as C++11.
std::string in_namespace(std::string_view scope, const std::string& text) {
  std::string opening;
  std::string closing;
  for (const std::string_view name : split(scope, ":")) {
    if (trim(name).empty()) continue;
    opening += fmt::format("namespace {} {{ ", trim(name));
    closing += '}';
  }
  return opening + "\n" + text + closing + "\n";
}

std::vector<std::string> options_for(const Outline& outline, const Declaration& declaration) {
  if (declaration.is_cuda_tile) return {"--enable-tile", host_option()};
  if (outline.uses_cuda_tile) return {"--simt-only"};
  // It leaves out the declarations for textures and the device runtime, whose macros plain CUDA might test.
  if (!outline.uses_toolkit && !(declaration.is_function && outline.is_preprocessed)) return {"--minimal"};
  return {};
}

/// See instance/plain.cuh.
std::optional<tile::abi::Description> read_plain_description(std::string_view bytes) {
  enum Column { kind, type, size, alignment, rank, writable, columns };
  std::vector<int> words(bytes.size() / sizeof(int));
  std::memcpy(words.data(), bytes.data(), words.size() * sizeof(int));
  const std::size_t count = words.size() / columns;
  if (words.size() % columns != 1 || count > tile::abi::max_parameters) return std::nullopt;
  tile::abi::Description description{};
  description.cluster = 1;
  description.fault_offset = -1;
  description.parameter_count = static_cast<int>(count);
  for (std::size_t i = 0; i < count; ++i) {
    const auto word = [&](Column column) { return words[1 + column * count + i]; };
    tile::abi::Parameter& parameter = description.parameters[i];
    parameter.kind = static_cast<tile::abi::Kind>(word(kind));
    parameter.type = static_cast<tile::abi::Type>(word(type));
    parameter.bytes = word(size);
    parameter.offset = static_cast<int>(round_up(description.argument_bytes, word(alignment)));
    parameter.rank = word(rank);
    parameter.writable = word(writable);
    description.argument_bytes = parameter.offset + parameter.bytes;
  }
  return description;
}

}  // namespace

KernelName::KernelName(std::string_view text, std::vector<TemplateArgument> others) : arguments(std::move(others)) {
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
  name = spell(Tokens(tokens).first(open));
}

std::string KernelName::unqualified() const { return std::string(trim(split(name, ":").back())); }

std::string KernelName::text() const {
  std::vector<std::string> words;
  words.reserve(arguments.size());
  for (const auto& [parameter, value] : arguments)
    words.push_back(fmt::format("{}{}{}", parameter, parameter.empty() ? "" : "=", value));
  return unqualified() + (words.empty() ? "" : "<" + join(words, ", ") + ">");
}

std::string KernelName::fingerprint() const {
  std::vector<std::string> values;
  for (const TemplateArgument& argument : arguments) {
    const auto dtype = find_dtype(split(argument.text, ":").back());
    values.emplace_back(dtype ? name_of(*dtype) : argument.text);
  }
  std::ranges::sort(values);
  return unqualified() + " " + join(values, " ");
}

std::string prelude_for(const Outline& outline) {
  std::string includes = outline.uses_language ? "#include \"instance/language.cuh\"\n" : "";
  for (const std::string& name : outline.builtin_headers) includes += fmt::format("#include \"{}\"\n", name);
  return outline.is_portable && !includes.empty() ? "#define TILE_PORTABLE\n" + includes + "#undef TILE_PORTABLE\n"
                                                  : includes;
}

Instance instantiate(const Outline& outline, const KernelName& kernel, std::string_view source) {
  const Declaration declaration = find_kernel(outline, kernel, source);
  const BoundArguments bound(outline, declaration, kernel.arguments);
  const bool is_plain = declaration.is_function;
  if (!is_plain && !outline.uses_language) {
    refuse("{} is a struct, so it must be a tile kernel, but {} does not include \"tile/tile.cuh\"", kernel.name,
           source);
  }
  const std::string expression =
      "::" + declaration.full_name() + (declaration.is_template ? "< " + join(bound.passed, ", ") + ">" : "");
  Instance instance{.shown_name = declaration.name + (bound.shown.empty() ? "" : "<" + join(bound.shown, ", ") + ">"),
                    .prelude = prelude_for(outline),
                    .text = join({bound.before.begin(), bound.before.end()}, ""),
                    .symbol = is_plain ? "&" + expression : symbol_for(declaration.name, bound.shown),
                    .is_plain = is_plain,
                    .is_cuda_tile = declaration.is_cuda_tile,
                    .uses_cuda_tile = outline.uses_cuda_tile,
                    .options = options_for(outline, declaration)};

  const std::string_view types = outline.uses_language       ? "tile_types"
                                 : bound.needs_narrow_floats ? "narrow_floats"
                                                             : "plain";
  if (is_plain) instance.prelude += fmt::format("#include \"instance/{}.cuh\"\n", types);

  // The user's macros are in force below, so all that is not the user's own has a name with "tilemint" in it.
  std::string& text = instance.text;
  text += fmt::format("#include \"{}\"\n", main_include);
  text += join({bound.after.begin(), bound.after.end()}, "");
  const std::string names = outline.uses_language ? "using namespace ::tilemint_argument_names;\n" : "";
  const std::string definitions = names + bound.definitions;
  if (!bound.outer_definitions.empty()) text += in_namespace(bound.scope + "_given", names + bound.outer_definitions);
  if (is_plain) {
    text += in_namespace(bound.scope, definitions);
    text += fmt::format("extern \"C\" __device__ auto {} = tilemint_describe(decltype(&{}){{}});\n", description_symbol,
                        expression);
  } else {
    text += in_namespace(bound.scope, fmt::format("{}using TilemintKernel = {};\n", definitions, expression));
    text += fmt::format("using {}::TilemintKernel;\n#define TILE_ENTRY_SYMBOL {}\n#include \"instance/entry.cuh\"\n",
                        bound.scope, instance.symbol);
  }
  return instance;
}

std::optional<tile::abi::Description> read_description(const Instance& instance, std::string_view cubin) {
  const std::optional<std::string_view> bytes = read_variable(cubin, description_symbol);
  if (bytes && instance.is_plain) return read_plain_description(*bytes);
  tile::abi::Description description{};
  if (!bytes || bytes->size() != sizeof description) return std::nullopt;
  std::memcpy(&description, bytes->data(), sizeof description);
  return description;
}

}  // namespace tilemint::compiler
