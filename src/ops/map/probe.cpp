#include "ops/map/probe.hpp"

#include <algorithm>

#include "base/fail.hpp"
#include "base/tensor/dtype.hpp"
#include "base/text.hpp"
#include "compiler/tokens.hpp"

namespace tilemint::ops {
namespace {

bool holds_every(DType holder, DType integer) {
  if (holder == integer) return true;
  return size_of(holder) > size_of(integer) && (is_signed_integer(holder) || !is_signed_integer(integer));
}

/// Whether the text ends within a float's literal, which the tokenizer cuts as in `1e-` `5` and `.` `5`.
bool ends_within_float(std::string_view text) {
  if (!text.ends_with('-') && !text.ends_with('+')) return text.ends_with('.');
  const auto tokens = compiler::tokenize(text.substr(0, text.size() - 1));
  if (tokens.empty()) return false;
  const compiler::Token last = tokens.back();
  return is_digit(last[0]) && (last.ends_with('e') || last.ends_with('E') || last.ends_with('p'));
}

/// With the literals that a bool cannot hold as 64 bits.
std::string with_wide_literals(std::string_view expression) {
  std::string text;
  std::size_t copied = 0;
  compiler::Token previous;
  for (const compiler::Token token : compiler::tokenize(expression)) {
    const auto begin = static_cast<std::size_t>(token.data() - expression.data());
    text += expression.substr(copied, begin - copied);
    const bool is_truth = token == "0" || (token == "1" && previous != "-");
    const bool widens = !is_truth && std::ranges::all_of(token, is_digit) && !ends_within_float(text);
    text.append(token).append(widens ? "LL" : "");
    copied = begin + token.size();
    previous = token;
  }
  return text.append(expression.substr(copied));
}

}  // namespace

bool uses_index(const Extras& operands) {
  return std::ranges::count(operands.code->extra_names, "index") == 0 &&
         std::ranges::count(compiler::tokenize(operands.expression()), "index") > 0;
}

std::string probe_source(const Extras& operands, DType out) {
  if (is_real(out) || size_of(out) == 8 || operands.count() == 0) return "";
  const bool is_mask = out == DType::boolean;
  bool has_wide = is_mask;
  std::vector<std::string> types;
  std::vector<std::string> parameters;
  for (std::size_t i = 0; i < operands.count(); ++i) {
    DType type = operands.list[i].dtype;
    if (is_integer(type)) {
      // As in NumPy, a number takes the type of an integer tensor beside it.
      const bool is_wide = is_mask || (operands.list[i].is_tensor() && !holds_every(out, type));
      type = is_wide ? DType::i64 : operands.list[i].is_tensor() ? type : DType::i32;
      has_wide |= is_wide;
    }
    types.push_back(fmt::format("class tilemint_{} = {}", i, widened_name_of(type)));
    parameters.push_back(fmt::format("tilemint_{} {} = {{}}", i, operands.name(i)));
  }
  if (uses_index(operands)) parameters.emplace_back("int index = {}");  // it takes the type of the integers beside it
  if (!has_wide && !uses_index(operands)) return "";
  const std::string& expression = operands.expression();
  // A lambda or a statement cannot stand in a declaration. Without of(), the expression's own type decides.
  if (expression.find('{') != std::string::npos) return "struct tilemint_probe {};\n";
  return fmt::format(
      "struct tilemint_probe {{ template <{}> TILE_INLINE static auto of({}) -> decltype((\n"
      "#line 1 \"expression\"\n{}\n)); }};\n",
      join(types, ", "), join(parameters, ", "), is_mask ? with_wide_literals(expression) : expression);
}

}  // namespace tilemint::ops
