#include "compiler/tokens.hpp"

#include <algorithm>
#include <set>

#include "base/fail.hpp"
#include "base/text.hpp"

namespace tilemint::compiler {
namespace {

bool is_letter(char c) { return is_alpha(c) || c == '_' || (c & 0x80) != 0; }

std::size_t length_through(std::string_view text, std::string_view closer, std::size_t from) {
  const std::size_t at = text.find(closer, from);
  return at == std::string_view::npos ? text.size() : at + closer.size();
}

/// Up to an unescaped `closer`, or the end of the line.
std::size_t escaped_length(std::string_view text, char closer) {
  std::size_t at = 1;
  while (at < text.size() && text[at] != closer && text[at] != '\n') at += text[at] == '\\' ? 2 : 1;
  return std::min(at + 1, text.size());
}

std::size_t line_comment_length(std::string_view text) {
  std::size_t end = text.find('\n');
  while (end != std::string_view::npos && text[end - 1] == '\\') end = text.find('\n', end + 1);
  return std::min(end, text.size());
}

bool is_space(char c) { return c == '\\' || (c >= 0 && c <= ' '); }

std::size_t directive_length(std::string_view text) {
  std::size_t at = 1;
  while (at < text.size() && text[at] != '\n') {
    const std::string_view rest = text.substr(at);
    if (rest.starts_with("//")) return at;
    at += rest.starts_with("/*") ? length_through(rest, "*/", 2)
          : rest[0] == '"'       ? escaped_length(rest, '"')
          : rest[0] == '\\'      ? 2
                                 : 1;
  }
  return std::min(at, text.size());
}

/// The length of the space, comment or directive at the start, or 0.
std::size_t skipped_length(std::string_view text) {
  if (text[0] == '#') return directive_length(text);
  if (text[0] != '/') return static_cast<std::size_t>(std::ranges::find_if_not(text, is_space) - text.begin());
  return text.starts_with("//")   ? line_comment_length(text)
         : text.starts_with("/*") ? length_through(text, "*/", 2)
                                  : 0;
}

std::size_t token_length(std::string_view text) {
  if (text.starts_with("R\"")) {
    return length_through(text, ")" + std::string(text.substr(2, text.find('(') - 2)) + '"', 2);
  }
  if (text[0] == '"' || text[0] == '\'') return escaped_length(text, text[0]);
  if (is_letter(text[0]) || is_digit(text[0])) {
    const auto continues = [&](char c) {
      return is_letter(c) || is_digit(c) || (is_digit(text[0]) && (c == '\'' || c == '.'));
    };
    return static_cast<std::size_t>(std::ranges::find_if_not(text, continues) - text.begin());
  }
  for (const std::string_view mark : {"...", "::", "<<", "<=", ">=", "==", "!=", "->"}) {
    if (text[0] == mark[0] && text.starts_with(mark)) return mark.size();
  }
  return 1;
}

Directive read_directive(std::string_view text) {
  const auto skip = [&] {
    while (!text.empty() && text[0] != '#' && skipped_length(text) > 0) text.remove_prefix(skipped_length(text));
  };
  text.remove_prefix(1);
  skip();
  const Token name = leading_identifier(text);
  text.remove_prefix(name.size());
  skip();
  return {name, text};
}

}  // namespace

Token leading_identifier(std::string_view text) {
  return text.empty() || !is_letter(text[0]) ? Token() : text.substr(0, token_length(text));
}

std::vector<Token> tokenize(std::string_view text, std::vector<Directive>* directives) {
  std::vector<Token> tokens;
  while (!text.empty()) {
    std::size_t length = skipped_length(text);
    if (text[0] == '#' && directives != nullptr) directives->push_back(read_directive(text.substr(0, length)));
    if (length == 0) tokens.push_back(text.substr(0, length = token_length(text)));
    text.remove_prefix(length);
  }
  return tokens;
}

bool is_identifier(Token token) { return !token.empty() && is_letter(token[0]) && !token.ends_with('"'); }

void check_fragment(std::string_view text, std::string_view what) {
  constexpr std::string_view openers = "([{";
  constexpr std::string_view closers = ")]}";
  const auto refuse_for = [&](std::string_view fault) { refuse("{} is '{:.200}', in which {}", what, text, fault); };
  const std::string ended = std::string(text) + "\n;";
  std::vector<Token> tokens = tokenize(ended);
  if (tokens.empty() || tokens.back().data() != &ended.back()) refuse_for("a comment or a string does not end");
  tokens.pop_back();
  std::string open;
  for (const Token token : tokens) {
    if (token == ";" && open.empty()) refuse_for("a ';' ends the expression early");
    if (openers.find(token[0]) != std::string_view::npos) open += token[0];
    const std::size_t kind = closers.find(token[0]);
    if (kind == std::string_view::npos) continue;
    if (!open.ends_with(openers[kind])) refuse_for(fmt::format("a '{}' closes no '{}'", token, openers[kind]));
    open.pop_back();
  }
  if (!open.empty()) refuse_for(fmt::format("a '{}' is never closed", open.back()));
}

std::string spell(Tokens tokens) {
  std::string text;
  for (std::size_t i = 0; i < tokens.size(); ++i) {
    if (i > 0 && tokens[i - 1].data() + tokens[i - 1].size() != tokens[i].data()) text += ' ';
    text += tokens[i];
  }
  return text;
}

bool take_angle_list(Tokens& tokens, std::vector<Tokens>& items) {
  std::set<Token> parameters;  // after one of these, '<' compares
  std::size_t start = 1;
  int angles = 0;
  int brackets = 0;
  for (std::size_t i = 1; i < tokens.size(); ++i) {
    const Token token = tokens[i];
    if (token == "(" || token == "[" || token == "{") ++brackets;
    if (token == ")" || token == "]" || token == "}") --brackets;
    if (brackets != 0) continue;
    if (token == "<" && is_identifier(tokens[i - 1]) && !parameters.contains(tokens[i - 1])) ++angles;
    const bool closes = token == ">" && angles-- == 0;
    if (angles == 0 && (token == "," || token == "=")) parameters.insert(tokens[i - 1]);
    if (closes || (angles == 0 && token == ",")) {
      if (i > start || !closes || !items.empty()) items.push_back(tokens.subspan(start, i - start));
      start = i + 1;
    }
    if (closes) {
      tokens = tokens.subspan(i + 1);
      return true;
    }
  }
  return false;
}

}  // namespace tilemint::compiler
