#pragma once

#include <cstdint>
#include <optional>
#include <string>
#include <string_view>
#include <vector>

namespace tilemint {

constexpr bool is_alpha(char c) { return (c >= 'a' && c <= 'z') || (c >= 'A' && c <= 'Z'); }
constexpr bool is_digit(char c) { return c >= '0' && c <= '9'; }
constexpr bool is_word_character(char c) { return is_alpha(c) || is_digit(c) || c == '_'; }

std::string_view trim(std::string_view text);
std::string lower_case(std::string_view text);

/// The bytes before the first zero, as a C library leaves text in a buffer.
std::string as_text(const std::string& bytes);

/// The pieces between any of the separators, including empty ones.
std::vector<std::string_view> split(std::string_view text, std::string_view separators);
/// The pieces between spaces and tabs.
std::vector<std::string_view> words_of(std::string_view text);
std::string join(const std::vector<std::string>& pieces, std::string_view separator);
/// The strings as a C library takes them.
std::vector<const char*> pointers_to(const std::vector<std::string>& strings);

/// As one word of a shell command.
std::string shell_quoted(std::string_view text);

/// The fewest insertions, deletions, replacements and swaps of neighbours that turn one into the other.
std::size_t edit_distance(std::string_view from, std::string_view to);

/// A decimal integer and nothing else.
std::optional<std::int64_t> parse_integer(std::string_view text);

/// Text without its byte order mark, and with lines that all end in '\n'. UTF-16, known by that mark alone, becomes
/// UTF-8; any other bytes stay as they are, valid UTF-8 or not. Refuses binary data, calling it `name`.
std::string clean_text(std::string_view bytes, std::string_view name);

}  // namespace tilemint
