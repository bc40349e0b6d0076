#include "compiler/declarations.hpp"

#include <algorithm>

#include "base/text.hpp"

namespace tilemint::compiler {
namespace {

bool is_one_of(Token token, std::initializer_list<Token> choices) { return std::ranges::count(choices, token) > 0; }

/// Takes the bracketed group that `tokens` begins with.
Tokens take_group(Tokens& tokens, Token opener, Token closer) {
  std::size_t length = 0;
  for (int depth = 0; length < tokens.size() && (length == 0 || depth > 0); ++length) {
    depth += tokens[length] == opener ? 1 : tokens[length] == closer ? -1 : 0;
  }
  const Tokens group = tokens.first(length);
  tokens = tokens.subspan(length);
  return group;
}

TemplateParameter read_parameter(Tokens tokens) {
  TemplateParameter parameter;
  const auto equals = static_cast<std::size_t>(std::ranges::find(tokens, "=") - tokens.begin());
  if (equals < tokens.size()) parameter.default_value = spell(tokens.subspan(equals + 1));
  Tokens head = tokens.first(equals);
  if (head.size() > 1 && is_identifier(head.back()) && head[head.size() - 2] != "::") {
    parameter.name = head.back();
    head = head.first(head.size() - 1);
  }
  parameter.type = spell(head);
  parameter.is_pack = !head.empty() && head.back() == "...";
  if (parameter.is_pack || head.empty() || head[0] == "template") {
    parameter.kind = TemplateParameter::Kind::verbatim;
  } else if (head.size() == 1 && is_one_of(head[0], {"class", "typename"})) {
    parameter.kind = TemplateParameter::Kind::type;
  }
  return parameter;
}

class Reader {
 public:
  explicit Reader(Tokens tokens) : rest_(tokens) {}

  NamespaceScope read() {
    while (!rest_.empty()) {
      if (rest_[0] == "}") {
        if (!scopes_.empty()) scopes_.pop_back();
        take();
      } else if (!open_scope()) {
        read_declaration();
      }
    }
    return std::move(found_);
  }

 private:
  [[nodiscard]] Token peek(std::size_t ahead = 0) const { return ahead < rest_.size() ? rest_[ahead] : Token{}; }

  Token take() {
    const Token token = peek();
    rest_ = rest_.subspan(std::min<std::size_t>(rest_.size(), 1));
    return token;
  }

  bool open_scope() {
    const std::size_t first = peek() == "inline" ? 1 : 0;
    const bool is_namespace = peek(first) == "namespace";
    std::size_t end = first + 1;
    while (is_namespace && (is_identifier(peek(end)) || peek(end) == "::")) ++end;
    if (peek() == "extern" && peek(1).starts_with('"')) end = 2;
    if (peek(end) != "{" || (!is_namespace && peek() != "extern")) return false;
    scopes_.push_back(is_namespace ? spell(rest_.subspan(first + 1, end - first - 1)) : "");
    rest_ = rest_.subspan(end + 1);
    return true;
  }

  /// Takes any attribute, and gives the words in it: the preprocessor turns __global__ into __attribute__((global)).
  Tokens take_attribute() {
    if (peek() == "[" && peek(1) == "[") return take_group(rest_, "[", "]");
    if (peek(1) != "(" || !(peek().ends_with("__") || is_one_of(peek(), {"alignas", "_Pragma", "__attribute"})))
      return {};
    const bool is_generic = take().starts_with("__attribute");
    const Tokens group = take_group(rest_, "(", ")");
    return is_generic ? group : group.first(1);
  }

  /// What comes before a declaration's body or semicolon.
  struct Head {
    Declaration declaration;
    bool is_on_device = false;
    bool is_const = false;
    bool is_in_constant_bank = false;  ///< Programs set such a variable even if it is const.
    bool is_in_initializer = false;
    bool has_type_body = false;
    int angles = 0;
    bool is_after_name = false;      ///< Of a function, or of a struct or an alias.
    std::vector<Token> declarators;  ///< That are not const.
    Token previous;

    void note_specifier(Token word, bool is_attribute) {
      const auto is = [&](std::string_view bare) {
        return is_attribute
                   ? word == bare
                   : word.starts_with("__") && word.substr(2).starts_with(bare) && word.substr(2 + bare.size()) == "__";
      };
      declaration.is_cuda_tile |= is("tile_global");
      declaration.looks_like_kernel |= is("global") || is("tile_global");
      is_in_constant_bank |= is("constant");
      is_on_device |= is("device") || is("constant") || is("managed");
    }
  };

  void read_parentheses(Head& head) {
    // The last call-like name wins, since macros such as LAUNCH_BOUNDS(...) come before the real one.
    const bool is_pointer = peek(1) == "*";
    if (is_identifier(head.previous) && !is_pointer && !head.is_after_name && !head.is_in_initializer &&
        !is_one_of(head.previous, {"noexcept", "requires", "decltype", "sizeof"})) {
      head.declaration.name = head.previous;
      head.declaration.is_function = true;
    }
    if (is_pointer && is_identifier(peek(2))) head.declarators.push_back(peek(2));
    head.previous = take_group(rest_, "(", ")").back();
  }

  void read_word(Head& head) {
    const Token word = take();
    if (is_one_of(head.previous, {"struct", "class", "using"}) && is_one_of(peek(), {"{", ":", "final", "=", ";"})) {
      head.declaration.name = word;
      head.declaration.is_function = false;
      head.is_after_name = true;
    }
    head.note_specifier(word, false);
    head.has_type_body |= is_one_of(word, {"struct", "class", "union", "enum"}) && (peek() == "{" || peek(1) == "{");
    head.is_after_name |= head.declaration.is_function && is_one_of(word, {"requires", "->"});
    if (!head.is_in_initializer) head.angles += word == "<" ? 1 : word == ">" && head.angles > 0 ? -1 : 0;
    if (head.angles == 0) head.is_const = word != "*" && (head.is_const || word == "const" || word == "constexpr");
    head.is_in_initializer = word != "," && (head.is_in_initializer || word == "=");
    if (is_identifier(word) && (!head.is_const || head.is_in_constant_bank) && !head.is_in_initializer &&
        is_one_of(peek(), {"[", "=", ";", ",", "{", "(", "__attribute__", "__align__"}))
      head.declarators.push_back(word);
    head.previous = word;
  }

  /// As in `__device__ struct { ... } name;`.
  [[nodiscard]] bool is_declarator_next(const Head& head) const {
    return head.is_on_device && head.has_type_body && (is_identifier(peek()) || peek() == "*");
  }

  /// Reads up to a semicolon, or the end of a function's or a struct's body.
  void read_declaration() {
    Head head;
    Declaration& declaration = head.declaration;
    std::vector<Tokens> parameters;
    if (peek() == "template" && peek(1) == "<") {
      take();
      declaration.is_template = take_angle_list(rest_, parameters);
    }
    for (const Tokens parameter : parameters) declaration.parameters.push_back(read_parameter(parameter));

    while (!rest_.empty() && !is_one_of(peek(), {";", "}"})) {
      if (const Tokens attribute = take_attribute(); !attribute.empty()) {
        for (const Token word : attribute) head.note_specifier(word, true);
      } else if (peek() == "{") {
        const bool is_constraint = head.previous == "requires";
        const Tokens body = found_.bodies.emplace_back(take_group(rest_, "{", "}"));
        declaration.looks_like_kernel |= !declaration.is_function && std::ranges::count(body, "run") > 0;
        if (!is_constraint && !is_declarator_next(head) && peek() != ",") break;
      } else if (peek() == "(") {
        read_parentheses(head);
      } else {
        read_word(head);
      }
    }
    if (peek() == ";") take();
    if (head.is_on_device)
      found_.variables.insert(found_.variables.end(), head.declarators.begin(), head.declarators.end());
    if (!is_identifier(declaration.name)) return;
    std::vector<std::string> named = scopes_;
    std::erase(named, "");
    declaration.scope = join(named, "::");
    found_.declarations.push_back(std::move(declaration));
  }

  Tokens rest_;
  std::vector<std::string> scopes_;
  NamespaceScope found_;
};

}  // namespace

NamespaceScope read_namespace_scope(Tokens tokens) { return Reader(tokens).read(); }

}  // namespace tilemint::compiler
