#include "base/escape.hpp"

#include <charconv>

#include "base/fail.hpp"

namespace tilemint {

std::string escape(std::string_view code) {
  std::string word;
  const std::size_t last_equals = code.rfind('=');
  for (std::size_t i = 0; i < code.size(); ++i) {
    const char c = code[i];
    // Such a comma could be read as the end of the field.
    const bool may_separate =
        c == ',' && (i + 1 == code.size() || (last_equals != std::string_view::npos && i < last_equals));
    const bool is_safe = !may_separate && (c != '=' || i > 0) && c > ' ' && c < 127 && c != '%' && c != '#' &&
                         c != ';' && (c != '.' || !word.ends_with('.'));
    word += is_safe ? std::string(1, c) : fmt::format("%{:02X}", static_cast<unsigned char>(c));
  }
  return word;
}

std::string unescape(std::string_view word) {
  std::string code;
  for (std::size_t i = 0; i < word.size(); ++i) {
    unsigned byte = static_cast<unsigned char>(word[i]);
    if (byte == '%') {
      const char* const digits = word.data() + i + 1;
      if (i + 2 >= word.size() || std::from_chars(digits, digits + 2, byte, 16).ptr != digits + 2) {
        refuse("a % in code starts two hexadecimal digits; write %25 for the sign itself, and %20 for a space");
      }
      i += 2;
    }
    code += static_cast<char>(byte);
  }
  return code;
}

}  // namespace tilemint
