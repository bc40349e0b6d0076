// Just enough of C++'s lexical rules to find declarations and to split argument lists.
#pragma once

#include <span>
#include <string>
#include <string_view>
#include <vector>

namespace tilemint::compiler {

/// A part of the text that was split.
using Token = std::string_view;
using Tokens = std::span<const Token>;

struct Directive {
  Token name;             ///< Such as "include".
  std::string_view rest;  ///< From its next token on.
};

/// Without comments and directives, which go to that list if there is one. Each '>' is a token of its own, except in
/// "->" and ">=".
std::vector<Token> tokenize(std::string_view text, std::vector<Directive>* directives = nullptr);

bool is_identifier(Token token);
/// Empty if the text begins with none.
Token leading_identifier(std::string_view text);

/// Refuses a user's expression or type that would reach beyond its place in generated source. `what` names it.
void check_fragment(std::string_view text, std::string_view what);

/// The tokens' text on one line, with a space wherever there was one.
std::string spell(Tokens tokens);

/// Splits the list that `tokens` begins with, from its '<' to the matching '>', at its own commas, and moves `tokens`
/// past it. Returns false if the list does not end.
bool take_angle_list(Tokens& tokens, std::vector<Tokens>& items);

}  // namespace tilemint::compiler
