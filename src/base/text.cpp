#include "base/text.hpp"

#include <iconv.h>

#include <algorithm>
#include <cerrno>
#include <charconv>

#include "base/fail.hpp"

namespace tilemint {
namespace {

/// A code unit that is no part of a character becomes U+FFFD.
std::string from_utf16(std::string_view bytes, const char* encoding, std::string_view name) {
  std::string text(2 * bytes.size(), '\0');
  iconv_t converter = ::iconv_open("UTF-8", encoding);
  if (converter == reinterpret_cast<iconv_t>(-1))
    refuse("{} is in {}, which this system's iconv cannot read; save it as UTF-8", name, encoding);
  char* from = const_cast<char*>(bytes.data());
  char* to = text.data();
  std::size_t left = bytes.size();
  std::size_t room = text.size();
  for (; ::iconv(converter, &from, &left, &to, &room) == SIZE_MAX && errno == EILSEQ; from += 2, left -= 2, room -= 3)
    to = std::copy_n("\xEF\xBF\xBD", 3, to);
  ::iconv_close(converter);
  text.resize(text.size() - room);
  return text;
}

}  // namespace

std::string_view trim(std::string_view text) {
  constexpr std::string_view blanks = " \t\r\n\f\v";
  text.remove_prefix(std::min(text.find_first_not_of(blanks), text.size()));
  return text.substr(0, text.find_last_not_of(blanks) + 1);
}

std::string lower_case(std::string_view text) {
  std::string lower(text);
  for (char& c : lower) c = c >= 'A' && c <= 'Z' ? static_cast<char>(c - 'A' + 'a') : c;
  return lower;
}

std::string as_text(const std::string& bytes) { return bytes.substr(0, bytes.find('\0')); }

std::vector<std::string_view> split(std::string_view text, std::string_view separators) {
  std::vector<std::string_view> pieces;
  for (;;) {
    const std::size_t end = separators.size() == 1 ? text.find(separators[0]) : text.find_first_of(separators);
    pieces.push_back(text.substr(0, end));
    if (end == std::string_view::npos) return pieces;
    text.remove_prefix(end + 1);
  }
}

std::vector<std::string_view> words_of(std::string_view text) {
  std::vector<std::string_view> words = split(text, " \t\f\v");
  std::erase(words, std::string_view{});
  return words;
}

std::string join(const std::vector<std::string>& pieces, std::string_view separator) {
  std::string text;
  for (const std::string& piece : pieces) text.append(&piece == pieces.data() ? "" : separator).append(piece);
  return text;
}

std::vector<const char*> pointers_to(const std::vector<std::string>& strings) {
  std::vector<const char*> pointers(strings.size());
  std::ranges::transform(strings, pointers.begin(), &std::string::c_str);
  return pointers;
}

std::string shell_quoted(std::string_view text) {
  const auto is_plain = [](char c) {
    return is_alpha(c) || is_digit(c) || std::string_view("_-./").find(c) != std::string_view::npos;
  };
  if (!text.empty() && std::ranges::all_of(text, is_plain)) return std::string(text);
  std::string quoted = "'";
  for (const char c : text) quoted += c == '\'' ? R"('\'')" : std::string(1, c);
  return quoted + "'";
}

std::size_t edit_distance(std::string_view from, std::string_view to) {
  std::vector<std::size_t> table((from.size() + 1) * (to.size() + 1));
  const auto at = [&](std::size_t i, std::size_t j) -> std::size_t& { return table[i * (to.size() + 1) + j]; };
  for (std::size_t i = 0; i <= from.size(); ++i) {
    for (std::size_t j = 0; j <= to.size(); ++j) {
      at(i, j) = i + j;
      if (i == 0 || j == 0) continue;
      at(i, j) = std::min({at(i - 1, j) + 1, at(i, j - 1) + 1, at(i - 1, j - 1) + (from[i - 1] == to[j - 1] ? 0 : 1)});
      if (i > 1 && j > 1 && from[i - 1] == to[j - 2] && from[i - 2] == to[j - 1])
        at(i, j) = std::min(at(i, j), at(i - 2, j - 2) + 1);
    }
  }
  return table.back();
}

std::optional<std::int64_t> parse_integer(std::string_view text) {
  std::int64_t value = 0;
  const auto [end, error] = std::from_chars(text.data(), text.data() + text.size(), value);
  if (error != std::errc{} || end != text.data() + text.size()) return std::nullopt;
  return value;
}

std::string clean_text(std::string_view bytes, std::string_view name) {
  const char* const encoding = bytes.starts_with("\xFF\xFE")   ? "UTF-16LE"
                               : bytes.starts_with("\xFE\xFF") ? "UTF-16BE"
                                                               : nullptr;
  const std::string converted = encoding == nullptr ? "" : from_utf16(bytes, encoding, name);
  if (encoding != nullptr) bytes = converted;
  if (bytes.starts_with("\xEF\xBB\xBF")) bytes.remove_prefix(3);

  std::string text;
  text.reserve(bytes.size() + 1);
  for (std::size_t end = 0; (end = bytes.find('\r')) != std::string_view::npos;) {
    text.append(bytes.substr(0, end)) += '\n';
    bytes.remove_prefix(end + (bytes.substr(end).starts_with("\r\n") ? 2 : 1));
  }
  text += bytes;
  // Files that were joined have a byte-order mark each.
  for (std::size_t at = 0; (at = text.find("\n\xEF\xBB\xBF", at)) != std::string::npos;) text.erase(at + 1, 3);
  if (const std::string_view start = text.c_str(); start.size() < text.size())
    refuse("{} is not text: line {} holds a zero byte; save it as UTF-8", name, std::ranges::count(start, '\n') + 1);
  if (!text.ends_with('\n')) text += '\n';
  return text;
}

}  // namespace tilemint
