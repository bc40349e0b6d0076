#include "compiler/ptx.hpp"

#include <fmt/core.h>

#include <algorithm>
#include <unordered_map>

#include "base/text.hpp"
#include "compiler/tokens.hpp"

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

/// An instruction as NVRTC prints it, on a line of its own. Its first operand is its result.
struct Instruction {
  std::string_view text;
  std::vector<std::string_view> words;
  int function;  ///< Its registers are those of this one.

  using Register = std::pair<int, std::string_view>;
  [[nodiscard]] Register operand(std::size_t i) const { return {function, words[1 + i]}; }
};

/// Negations, maxima and minima of i32.
std::vector<Instruction> signed_instructions(std::string_view ptx) {
  std::vector<Instruction> found;
  int function = 0;
  for (const std::string_view line : split(ptx, "\n")) {
    function += line.starts_with(".visible") || line.starts_with(".entry") || line.starts_with(".func") ? 1 : 0;
    const std::string_view text = trim(line);
    const bool negates = text.starts_with("neg.s32");
    if (!negates && !text.starts_with("max.s32") && !text.starts_with("min.s32")) continue;
    Instruction one{text.substr(0, text.find(';')), {}, function};
    for (std::string_view rest = one.text; !rest.empty(); rest.remove_prefix(ptx_token_length(rest))) {
      if (is_of_ptx_word(rest[0])) one.words.push_back(rest.substr(0, ptx_token_length(rest)));
    }
    if (one.words.size() == (negates ? 3 : 4)) found.push_back(std::move(one));
  }
  return found;
}

/// How often each mangled name of the library's own namespaces stands in the text.
std::unordered_map<std::string_view, int> count_own_names(std::string_view ptx) {
  std::unordered_map<std::string_view, int> counts;
  for (std::size_t at = 0; (at = ptx.find("_ZN", at)) != std::string_view::npos;) {
    const std::string_view name = leading_identifier(ptx.substr(at));
    at += name.size();
    if (name.starts_with("_ZN4tile") || name.find("8tilemint") != std::string_view::npos) ++counts[name];
  }
  return counts;
}

}  // namespace

std::string without_unused_constants(std::string_view ptx) {
  auto counts = count_own_names(ptx);
  std::string kept;
  for (const std::string_view line : split(ptx, "\n")) {
    const std::size_t name = line.find(" _ZN");
    const bool defines = line.starts_with(".global ") && line.ends_with(';') && name < line.find('=');
    if (!defines || counts[leading_identifier(line.substr(name + 1))] != 1) kept.append(line) += '\n';
  }
  return kept;
}

std::optional<std::string> with_safe_negations(std::string_view ptx) {
  if (ptx.find("neg.s32") == std::string_view::npos) return std::nullopt;
  const std::vector<Instruction> instructions = signed_instructions(ptx);
  std::set<std::pair<std::string_view, Instruction::Register>> results;
  std::set<std::pair<std::string_view, Instruction::Register>> inputs;
  for (const Instruction& one : instructions) {
    results.emplace(one.words[0], one.operand(0));
    for (std::size_t i = 1; i + 1 < one.words.size(); ++i) inputs.emplace(one.words[0], one.operand(i));
  }
  std::set<Instruction::Register> fused;
  for (const Instruction& one : instructions) {
    const std::string_view opcode = one.words[0];
    if (opcode != "neg.s32" &&
        (inputs.contains({opcode, one.operand(0)}) || results.contains({opcode, one.operand(1)}) ||
         results.contains({opcode, one.operand(2)})))
      fused.insert({one.operand(1), one.operand(2)});
  }
  std::string safe;
  std::size_t copied = 0;
  for (const Instruction& one : instructions) {
    if (one.words[0] != "neg.s32" || !fused.contains(one.operand(0))) continue;
    const auto start = static_cast<std::size_t>(one.text.data() - ptx.data());
    safe += fmt::format("{0}not.b32 {1}, {2}; add.s32 {1}, {1}, 1", ptx.substr(copied, start - copied), one.words[1],
                        one.words[2]);
    copied = start + one.text.size();
  }
  return copied == 0 ? std::nullopt : std::optional(safe.append(ptx.substr(copied)));
}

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
