#include "ops/user_code.hpp"

#include <algorithm>
#include <charconv>

#include "base/fail.hpp"
#include "base/hash.hpp"
#include "base/immortal.hpp"
#include "base/once_table.hpp"
#include "base/os/interrupt.hpp"
#include "base/text.hpp"
#include "compiler/linker.hpp"
#include "compiler/tokens.hpp"

namespace tilemint::ops {
namespace {

constexpr std::array<std::string_view, 3> link_names{"source", "lto_ir", "ptx"};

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
    (void)compiler::snapshot(clean_text(" " + text, name), name, {}, {});  // it never starts a file, so has no BOM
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

std::string escape(std::string_view code) {
  std::string word;
  const std::size_t last_equals = code.rfind('=');
  for (std::size_t i = 0; i < code.size(); ++i) {
    const char c = code[i];
    // Such a comma could be read as the end of the field.
    const bool may_separate =
        c == ',' && (i + 1 == code.size() || (last_equals != std::string_view::npos && i < last_equals));
    const bool is_safe = !may_separate && (c != '=' || i > 0) && c > ' ' && c < 127 && c != '%' && c != '#' &&
                         c != ';' && (c != '.' || !word.ends_with('.'));
    word += is_safe ? std::string(1, c) : fmt::format("%{:02X}", static_cast<unsigned char>(c));
  }
  return word;
}

std::string unescape(std::string_view word) {
  std::string code;
  for (std::size_t i = 0; i < word.size(); ++i) {
    unsigned byte = static_cast<unsigned char>(word[i]);
    if (byte == '%') {
      const char* const digits = word.data() + i + 1;
      if (i + 2 >= word.size() || std::from_chars(digits, digits + 2, byte, 16).ptr != digits + 2) {
        refuse("a % in code starts two hexadecimal digits; write %25 for the sign itself, and %20 for a space");
      }
      i += 2;
    }
    code += static_cast<char>(byte);
  }
  return code;
}

CodeOptions read_code_options(const Fields& fields) {
  CodeOptions options{.definitions = unescape(fields.text("definitions", ""))};
  for (const std::string_view input : fields.list("link", ";")) {
    const std::size_t colon = input.find(':');
    const auto* const kind = std::ranges::find(link_names, lower_case(input.substr(0, colon)));
    if (kind == link_names.end() || colon == std::string_view::npos)
      refuse("a link input starts with source:, lto_ir: or ptx:");
    options.link.push_back(
        {static_cast<LinkInput::Kind>(kind - link_names.begin()), unescape(input.substr(colon + 1))});
  }
  return options;
}

std::string code_fields(const std::vector<std::string>& extras, const CodeOptions& options) {
  std::vector<std::string> inputs;
  for (const LinkInput& input : options.link) {
    inputs.push_back(fmt::format("{}:{}", link_names.at(static_cast<std::size_t>(input.kind)), escape(input.code)));
  }
  return (extras.empty() ? "" : " extras=" + join(extras, ",")) +
         (options.definitions.empty() ? "" : " definitions=" + escape(options.definitions)) +
         (inputs.empty() ? "" : " link=" + join(inputs, ";"));
}

std::string definitions_source(const UserCode& code) {
  return fmt::format("#line 1 \"definitions\"\n{}\n", code.options.definitions);
}

std::string function_source(std::string_view head, std::string_view label, std::string_view expression) {
  return fmt::format("TILE_INLINE {} {{ return (\n#line 1 \"{}\"\n{}\n); }}\n", head, label, expression);
}

void refuse_without_reference() {
  refuse("a problem with your own code can be compiled, but there is no reference to check it by");
}

const Kernel& built_in_kernel(const std::string& source, const std::string& name, const UserCode* code,
                              const std::vector<std::string>& compiler_options) {
  using Key = std::tuple<std::string, std::string, const UserCode*>;
  return immortal<OnceTable<Key, Kernel>>().get({name, source, code}, [&] {
    check_interrupt_in_loop();  // a call may instantiate dozens before it waits for one
    KernelOptions options{.compiler_options = compiler_options};
    if (code != nullptr) options.link = code->options.link;
    return Template::from_source(source).instantiate("tilemint::kernels::" + name, {}, options);
  });
}

}  // namespace tilemint::ops
