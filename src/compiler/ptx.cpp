#include "compiler/ptx.hpp"

#include <algorithm>

#include "base/text.hpp"

namespace tilemint::compiler {
namespace {

bool is_of_ptx_word(char c) { return is_word_character(c) || c == '$' || c == '%' || c == '.'; }

/// A word, a string, a comment or one other character.
std::size_t ptx_token_length(std::string_view text) {
  if (text.starts_with("//")) return std::min(text.find('\n'), text.size());
  if (text[0] == '"') return std::min(text.find('"', 1), text.size() - 1) + 1;
  return std::max<std::size_t>(std::ranges::find_if_not(text, is_of_ptx_word) - text.begin(), 1);
}

using WordsBySymbol = std::map<std::string_view, std::vector<std::string_view>>;

/// The words in the definition of each function and variable.
WordsBySymbol definitions_in(std::string_view ptx) {
  WordsBySymbol definitions;
  std::vector<std::string_view>* words = nullptr;
  bool awaits_name = false;
  for (int depth = 0; !ptx.empty();) {
    const std::string_view token = ptx.substr(0, ptx_token_length(ptx));
    ptx.remove_prefix(token.size());
    const char first = token[0];
    depth += first == '(' || first == '{' ? 1 : first == ')' || first == '}' ? -1 : 0;
    if (depth == 0 && (first == ';' || first == '}')) words = nullptr;
    if (!is_of_ptx_word(first) || is_digit(first)) continue;
    if (depth == 0 && (token == ".entry" || token == ".func" || token == ".global" || token == ".const")) {
      awaits_name = true;
    } else if (depth == 0 && awaits_name && first != '.') {
      words = &definitions[token];
      awaits_name = false;
    } else if (words != nullptr) {
      words->push_back(token);
    }
  }
  return definitions;
}

}  // namespace

PtxReach::PtxReach(std::string_view ptx, std::string_view kernel) : definitions_(definitions_in(ptx)) {
  for (std::vector<std::string_view> pending{kernel}; !pending.empty();) {
    const auto definition = definitions_.find(pending.back());
    pending.pop_back();
    if (definition == definitions_.end()) continue;
    for (const std::string_view word : definition->second) {
      if (words_.insert(word).second) pending.push_back(word);
    }
  }
}

bool PtxReach::starts_with_addresses(std::string_view variable) const {
  const auto definition = definitions_.find(variable);
  return definition != definitions_.end() && !definition->second.empty();
}

// The driver passes a cooperative launch's barrier in two special registers. Unoptimised code reads them for any
// grid_group, so the atomic with which a block arrives must be there too.
bool PtxReach::synchronizes_grid() const {
  return uses("%envreg1") &&
         std::ranges::any_of(words_, [](std::string_view word) { return word.starts_with("atom."); });
}

}  // namespace tilemint::compiler
