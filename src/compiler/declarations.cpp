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

  std::vector<Declaration> read() {
    while (!rest_.empty()) {
      if (rest_[0] == "}") {
        if (!scopes_.empty()) scopes_.pop_back();
        take();
      } else if (!open_scope()) {
        read_declaration();
      }
    }
    return found_;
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

  /// Reads up to a semicolon or the end of a body.
  void read_declaration() {
    Declaration declaration;
    std::vector<Tokens> parameters;
    if (peek() == "template" && peek(1) == "<") {
      take();
      declaration.is_template = take_angle_list(rest_, parameters);
    }
    for (const Tokens parameter : parameters) declaration.parameters.push_back(read_parameter(parameter));

    Token previous;
    while (!rest_.empty() && !is_one_of(peek(), {";", "{", "}"})) {
      if (peek() == "(") {
        // The last call-like name wins, since attributes such as __launch_bounds__(...) come before the real one.
        if (is_identifier(previous) && !previous.ends_with("__") &&
            !is_one_of(previous, {"noexcept", "requires", "alignas"})) {
          declaration.name = previous;
          declaration.is_function = true;
        }
        previous = take_group(rest_, "(", ")").back();
        continue;
      }
      if (is_one_of(previous, {"struct", "class", "using"}) && is_one_of(peek(1), {"{", ":", "final", "=", ";"})) {
        declaration.name = peek();
        declaration.is_function = false;
        while (!rest_.empty() && !is_one_of(peek(), {";", "{"})) take();
        break;
      }
      previous = take();
      declaration.is_cuda_tile |= previous == "__tile_global__";
      declaration.looks_like_kernel |= previous == "__global__" || declaration.is_cuda_tile;
    }
    if (peek() == "{") {
      const Tokens body = take_group(rest_, "{", "}");
      declaration.looks_like_kernel |= !declaration.is_function && std::ranges::count(body, "run") > 0;
    } else if (peek() == ";") {
      take();
    }
    if (!is_identifier(declaration.name)) return;
    std::vector<std::string> named = scopes_;
    std::erase(named, "");
    declaration.scope = join(named, "::");
    found_.push_back(std::move(declaration));
  }

  Tokens rest_;
  std::vector<std::string> scopes_;
  std::vector<Declaration> found_;
};

}  // namespace

std::vector<Declaration> find_declarations(Tokens tokens) { return Reader(tokens).read(); }

}  // namespace tilemint::compiler
