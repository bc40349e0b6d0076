#include "dispatch/user_code.hpp"

#include <algorithm>

#include "base/fail.hpp"
#include "base/hash.hpp"
#include "base/immortal.hpp"
#include "base/once_table.hpp"
#include "base/os/interrupt.hpp"
#include "base/text.hpp"
#include "compiler/linker.hpp"
#include "compiler/tokens.hpp"
#include "runtime/state.hpp"

namespace tilemint::dispatch {
namespace {

void check_names(const std::vector<std::string>& names, std::string_view what,
                 std::span<const std::string_view> taken) {
  if (names.size() > max_extras) refuse("{} has at most {} extras, not {}", what, max_extras, names.size());
  for (const std::string& name : names) {
    const auto tokens = compiler::tokenize(name);
    if (tokens.size() != 1 || tokens[0] != name || !compiler::is_identifier(name)) {
      refuse("the name of {}'s extra must be a C++ identifier, which '{}' is not", what, name);
    }
    if (std::ranges::count(taken, name) > 0) {
      refuse("{}'s extra cannot be called {}: the expression has that name already", what, name);
    }
    if (std::ranges::count(names, name) > 1) refuse("{} has two extras called {}", what, name);
  }
}

/// Refuses at once what a template would refuse only when a call is planned.
void check_texts(const UserCode& code, std::string_view what) {
  const auto check = [](const std::string& text, const std::string& name) {
    compiler::check_source_size(clean_text(" " + text, name).size(), 1, name);  // it starts no file, so has no BOM
  };
  for (const std::string& expression : code.expressions) {
    const std::string name = fmt::format("the code of {}", what);
    check(expression, name);
    compiler::check_fragment(trim(clean_text(" " + expression, name)), name);
  }
  check(code.options.definitions, fmt::format("the `definitions` of {}", what));
  for (const LinkInput& given : code.options.link) {
    const LinkInput input = compiler::cleaned(given, what);
    if (input.kind == LinkInput::Kind::source) check(input.code, input.name);
  }
}

}  // namespace

const UserCode& intern(const UserCode& code, std::string_view what, std::span<const std::string_view> taken) {
  check_names(code.extra_names, what, taken);
  Hasher hasher;
  hasher.add(what);
  for (const std::string& expression : code.expressions) hasher.add(expression);
  hasher.add(join(code.extra_names, ",")).add(code.options.definitions);
  for (const LinkInput& input : code.options.link)
    hasher.add(std::to_string(static_cast<int>(input.kind))).add(input.code);
  return immortal<OnceTable<Digest, UserCode>>().get(hasher.digest(), [&] {
    check_texts(code, what);
    return code;
  });
}

const UserCode& intern_expression(const UserCode& code) {
  if (trim(code.expressions[0]).empty()) refuse("an Expression is empty");
  return intern(code, "an Expression", {});
}

std::string definitions_source(const UserCode& code) {
  return fmt::format("#line 1 \"definitions\"\n{}\n", code.options.definitions);
}

std::string function_source(std::string_view head, std::string_view label, std::string_view expression) {
  return fmt::format("TILE_INLINE {} {{ return (\n#line 1 \"{}\"\n{}\n); }}\n", head, label, expression);
}

const Kernel& built_in_kernel(std::string_view header, const std::string& name, const InstanceOptions& given) {
  using Instance = std::tuple<std::string, std::string, const UserCode*>;
  const std::string source =
      fmt::format("{}#include \"{}\"\n{}", given.portable ? "#define TILE_PORTABLE\n" : "", header, given.source);
  return immortal<OnceTable<Instance, Kernel>>().get({name, source, given.code}, [&] {
    check_interrupt_in_loop();  // a call may instantiate dozens before it waits for one
    KernelOptions options{.compiler_options = given.compiler_options};
    if (given.code != nullptr) options.link = given.code->options.link;
    return runtime::builtin_template(source).instantiate("tilemint::kernels::" + name, {}, options);
  });
}

}  // namespace tilemint::dispatch

tilemint::Expression::Expression(std::string_view text, const std::vector<std::string>& names,
                                 const CodeOptions& options)
    : state_(&dispatch::intern_expression({{std::string(text)}, names, options})) {}
