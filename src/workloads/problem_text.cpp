#include "workloads/problem_text.hpp"

#include <algorithm>

#include "base/fail.hpp"
#include "base/os/interrupt.hpp"
#include "base/text.hpp"

namespace tilemint::workloads {
namespace {

constexpr std::size_t max_fields = 64;
constexpr std::string_view blanks = " \t\f\v";
constexpr std::string_view separators = " \t\f\v,;";

void skip(std::string_view& text, std::string_view characters) {
  text.remove_prefix(std::min(text.find_first_not_of(characters), text.size()));
}

std::string_view take(std::string_view& text, std::size_t count) {
  const std::string_view taken = text.substr(0, count);
  text.remove_prefix(taken.size());
  return taken;
}

std::size_t name_length(std::string_view text) {
  return static_cast<std::size_t>(std::ranges::find_if_not(text, is_word_character) - text.begin());
}

/// Whether it starts with "name =", and not with the "name ==" of some code.
bool starts_field(std::string_view text) {
  if (take(text, name_length(text)).empty()) return false;
  skip(text, blanks);
  return text.starts_with('=') && !text.starts_with("==");
}

/// A value ends at a blank, or at commas or semicolons that are followed by a blank or a field.
std::string_view take_value(std::string_view& text) {
  for (std::size_t end = 0;;) {
    end = std::min(text.find_first_of(separators, end), text.size());
    const std::size_t next = std::min(text.find_first_not_of(",;", end), text.size());
    if (next == text.size() || blanks.find(text[next]) != std::string_view::npos || starts_field(text.substr(next)))
      return take(text, end);
    end = next;
  }
}

/// Without its comment, and without the quotes that a spreadsheet puts around a cell with commas.
std::string_view content_of(std::string_view line) {
  line = trim(line);
  if (const std::size_t end = line.rfind('"');
      line.starts_with('"') && end > 0 && line.find_first_not_of(separators, end + 1) == std::string_view::npos)
    line = line.substr(1, end - 1);
  line = line.substr(0, line.find('#'));
  skip(line, separators);
  return trim(line);
}

/// A no-break space looks like any other, and comes with text from a web page. It is C2 A0 in UTF-8, and in Latin-1 an
/// A0 that continues no character.
std::string with_plain_spaces(std::string_view text) {
  std::string plain;
  for (std::size_t at = 0; (at = text.find('\xA0')) != std::string_view::npos; text.remove_prefix(at + 1)) {
    plain += text.substr(0, at);
    if (plain.ends_with('\xC2')) {
      plain.back() = ' ';
    } else {
      plain += plain.empty() || (plain.back() & 0x80) == 0 ? ' ' : '\xA0';
    }
  }
  return plain.append(text);
}

}  // namespace

ProblemLine::ProblemLine(std::string_view text, std::string place)
    : text_(text), place_(std::move(place)), operation_(lower_case(take(text, text.find_first_of(separators)))) {
  if (operation_.find('=') != std::string::npos) refuse("a line starts with the name of an operation, such as gemm");
  for (skip(text, separators); !text.empty(); skip(text, separators)) {
    if (!starts_field(text)) refuse("'{:.100}' is not a field; write name=value", take_value(text));
    const std::string name = lower_case(take(text, name_length(text)));
    text.remove_prefix(text.find('=') + 1);
    const bool is_apart = text.find_first_of(blanks) == 0;
    skip(text, blanks);
    const std::string_view value = is_apart && starts_field(text) ? "" : take_value(text);
    if (value.empty()) refuse("the field {:.100} has no value", name);
    const auto [field, is_new] = values_.emplace(name, value);
    if (!is_new) refuse("the field {:.100} is given twice", name);
    if (values_.size() > max_fields) refuse("there are more than {} fields", max_fields);
    const bool is_path = name == "file" || name == "include";
    if (!is_path && value.find("..") != std::string_view::npos) add_range(field->first, value);
  }
}

void ProblemLine::add_range(const std::string& name, std::string_view text) {
  const std::size_t dots = text.find("..");
  const auto first = parse_integer(text.substr(0, dots));
  const auto last = parse_integer(text.substr(dots + 2));
  if (!first || !last || *first < 0 || *last < *first)
    refuse("{} is '{:.100}', but a range is two whole numbers in rising order, such as 1..64", name, text);
  ranges_.push_back({name, *first, std::min(*last - *first, max_problems) + 1});
  count_ = std::min(count_ * ranges_.back().count, max_problems + 1);
}

const dispatch::Fields::Values& ProblemLine::values_at(std::int64_t number) {
  for (auto range = ranges_.rbegin(); range != ranges_.rend(); number /= range++->count)
    values_.find(range->name)->second = std::to_string(range->first + number % range->count);
  return values_;
}

void each_line(std::string_view text, const std::string& file, const std::function<void(ProblemLine&&)>& visit) {
  const std::string plain = with_plain_spaces(text);
  text = plain;
  const bool has_several = text.find('\n') + 1 < text.size();
  for (int number = 1; !text.empty(); ++number) {
    check_interrupt_in_loop();
    const std::string_view content = content_of(take(text, std::min(text.find('\n'), text.size() - 1) + 1));
    if (content.empty()) continue;
    const std::string place = !file.empty() ? fmt::format("{}:{}: ", file, number)
                              : has_several ? fmt::format("line {}: ", number)
                                            : "";
    try {
      visit(ProblemLine(content, place));
    } catch (const Error& error) {
      rethrow_if_interrupt(error);
      refuse("{}in '{}': {}", place, content.substr(0, 200), error.what());
    }
  }
}

}  // namespace tilemint::workloads
