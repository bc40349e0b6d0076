#include "dispatch/fields.hpp"

#include <algorithm>
#include <charconv>

#include "base/escape.hpp"
#include "base/fail.hpp"
#include "base/text.hpp"
#include "base/values.hpp"

namespace tilemint::dispatch {

void Fields::read(const Values& values, const Visit& visit, const Visit& list) {
  // A mistyped name comes first, since it may be why another field is missing.
  const auto refuse_unknown = [&] {
    Fields known;
    list(known);
    std::vector<std::string> names;
    for (const auto& [name, text] : known.printed_) names.emplace_back(name);
    for (const auto& [name, text] : values) {
      if (names.empty()) refuse("'{}' is not a field; this operation has none", name);
      if (std::ranges::count(names, name) == 0)
        refuse("'{}' is not a field; the fields are {}", name, join(names, ", "));
    }
  };
  Fields reader(values);
  try {
    visit(reader);
  } catch (const Error&) {
    refuse_unknown();
    throw;
  }
  if (reader.taken_ != values.size()) refuse_unknown();
}

std::string Fields::line(std::string_view operation) const {
  std::string line(operation);
  for (const auto& [name, text] : printed_) {
    if (!text.empty()) line.append(" ").append(name).append("=").append(text);
  }
  return line;
}

std::string_view Fields::peek(std::string_view name) const {
  if (!is_reading()) return {};
  const auto found = values_->find(name);
  return found == values_->end() ? std::string_view() : found->second;
}

std::string_view Fields::take(std::string_view name) {
  const std::string_view text = peek(name);
  taken_ += text.empty() ? 0 : 1;
  return text;
}

void Fields::print(std::string_view name, std::string text) {
  const auto reserved = std::ranges::find(printed_, name, &decltype(printed_)::value_type::first);
  (reserved == printed_.end() ? printed_.emplace_back(name, "") : *reserved).second = std::move(text);
}

void Fields::reserve(std::string_view name) {
  if (!is_reading()) print(name, "");
}

void Fields::code(std::string_view name, std::string& text) {
  if (!is_reading()) return print(name, escape(text));
  text = unescape(take(name));
}

std::size_t Fields::choose(std::string_view name, std::size_t index, std::span<const std::string_view> words,
                           bool is_shown) {
  if (!is_reading()) {
    print(name, std::string(is_shown || index > 0 ? words[index] : ""));
    return index;
  }
  const std::string_view text = take(name);
  if (text.empty()) return 0;
  const auto found = std::ranges::find(words, lower_case(text));
  if (found != words.end()) return static_cast<std::size_t>(found - words.begin());
  std::vector<std::string> known(words.begin(), words.end());
  std::erase(known, "");
  refuse("{} is '{}', but it must be one of {}", name, text, join(known, ", "));
}

void Fields::refuse_missing(std::string_view name) { refuse("the field {} is missing", name); }

void Fields::parse(std::string_view name, std::string_view text, std::int64_t& count) {
  count = parse_integer(text).value_or(-1);
  if (count < 0) refuse("{} is '{}', but it must be a whole number from 0 to 2^63 - 1", name, text);
}

void Fields::parse(std::string_view name, std::string_view text, bool& flag) {
  const std::optional<bool> value = parse_switch(text);
  if (!value) refuse("{} is '{}', but it must be 0 or 1", name, text);
  flag = *value;
}

void Fields::parse(std::string_view name, std::string_view text, float& number) {
  const auto [end, error] = std::from_chars(text.data(), text.data() + text.size(), number);
  if (error != std::errc{} || end != text.data() + text.size())
    refuse("{} is '{}', but it must be a number such as 2.5 that fits f32", name, text);
}

std::string Fields::text_of(float number) { return fmt::format("{}", number); }

}  // namespace tilemint::dispatch
