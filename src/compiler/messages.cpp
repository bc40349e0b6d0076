#include "compiler/messages.hpp"

#include <fmt/core.h>

#include <algorithm>
#include <optional>
#include <vector>

#include "base/text.hpp"

namespace tilemint::compiler {
namespace {

constexpr std::size_t none = std::string_view::npos;
constexpr std::string_view language_warning = "tile warning: ";

/// Just past the '>' that closes the '<' at `open`, or `none`.
std::size_t end_of_arguments(std::string_view text, std::size_t open) {
  int depth = 0;
  for (std::size_t at = open; at < text.size(); ++at) {
    depth += text[at] == '<' ? 1 : text[at] == '>' ? -1 : 0;
    if (depth == 0) return at + 1;
  }
  return none;
}

std::string without_blocks(std::string_view line) {
  constexpr std::string_view block = "tile::Block<";
  std::string shorter;
  for (std::size_t at = line.find(block); at != none; at = line.find(block)) {
    const std::size_t end = end_of_arguments(line, at + block.size() - 1);
    if (end == none) break;
    shorter.append(line.substr(0, at)).append("Block");
    line.remove_prefix(end);
  }
  return shorter.append(line);
}

/// The qualified name in a function's signature, without template arguments.
std::string name_in(std::string_view signature) {
  std::string name;
  for (std::size_t at = 0; at < signature.size() && signature[at] != '('; ++at) {
    if (signature.substr(at).starts_with(" [with ")) break;
    if (signature[at] == '<' && !name.ends_with("operator") && !name.ends_with('<')) {
      at = std::min(end_of_arguments(signature, at), signature.size()) - 1;
    } else if (signature[at] == ' ') {
      name.clear();
    } else {
      name += signature[at];
    }
  }
  return name;
}

std::string_view between(std::string_view text, std::string_view opening, std::string_view closing) {
  const std::size_t at = text.find(opening);
  if (at == none) return {};
  text.remove_prefix(at + opening.size());
  return text.substr(0, text.find(closing));
}

bool is_in_language(std::string_view place) {
  return place.starts_with("tile/") || place.starts_with("instance/") || place.starts_with("instantiation");
}

/// One step of an instantiation.
struct Frame {
  std::string signature;
  std::string place;  ///< As file(line).
};

std::optional<Frame> read_frame(std::string_view line, std::string_view own_file) {
  const std::size_t quote = line.find('"');
  const std::size_t place = line.rfind(" at line ");
  if (!line.starts_with(' ') || line.find("instantiation of ") == none || place == none || place < quote) return {};
  const std::string_view where = line.substr(place + 9);
  const std::size_t of = where.find(" of ");
  return Frame{without_blocks(line.substr(quote + 1, line.rfind('"') - quote - 1)),
               fmt::format("{}({})", of == none ? own_file : where.substr(of + 4), where.substr(0, of))};
}

/// The shapes of the tiles among a frame's template arguments, or the bytes of shared memory.
std::string values_in(const Frame& frame) {
  std::string_view arguments = between(frame.signature, " [with ", "\n");
  if (arguments.starts_with("needed=")) {
    return fmt::format("{} bytes needed and {} available", between(arguments, "needed=", ","),
                       between(arguments, "available=", ","));
  }
  constexpr std::string_view opening = "Tile<Block, ";
  std::vector<std::string> tiles;
  for (std::size_t at = 0; (at = arguments.find(opening)) != none; arguments.remove_prefix(at + opening.size())) {
    const std::vector<std::string_view> words = split(between(arguments, opening, ">"), ",");
    if (words.size() < 3) continue;
    tiles.push_back(fmt::format("{} x {} of {}{}", trim(words[1]), trim(words[2]), split(words[0], ":").back(),
                                arguments.substr(0, at).ends_with("Shared") ? " in shared memory" : ""));
  }
  return join(tiles, ", ");
}

/// The compiler prints a question mark for each character of a message that is not in C++'s basic set, such as a
/// backtick. The line of source that it quotes has the real ones.
void restore_characters(std::string& message, std::string_view source) {
  const auto matches = [](char real, char shown) { return shown == '?' || shown == real; };
  const auto* const found = std::search(source.begin(), source.end(), message.begin(), message.end(), matches);
  if (found != source.end()) message.assign(found, message.size());
}

/// A message of the compiler's front end, with its source line, its notes and its instantiation.
class Diagnostic {
 public:
  explicit Diagnostic(std::string_view head) : head_(without_blocks(head)), file_(head.substr(0, head.find("): "))) {
    file_ = file_.substr(0, file_.rfind('('));
  }

  void add(std::string_view line) {
    if (std::optional<Frame> frame = read_frame(line, file_)) {
      frames_.push_back(*std::move(frame));
    } else if (trim(line) != "detected during:") {
      lines_.push_back(without_blocks(line));
    }
  }

  /// The text of a failed static_assert, if it is one.
  [[nodiscard]] std::string assertion() const {
    std::string text(between(head_, failed_with, "\n"));
    if (text.ends_with('"')) text.pop_back();
    if (!text.empty() && !lines_.empty()) restore_characters(text, lines_[0]);
    return text;
  }

  [[nodiscard]] bool has_users_line() const { return !is_in_language(file_) || users_frame() != frames_.end(); }

  [[nodiscard]] std::string text() const {
    const std::string place = head_.substr(0, head_.find("): ") + 1);
    if (const std::string_view advice = between(head_, "was declared deprecated (\"", "\")");
        !advice.empty() && between(head_, "function \"", "\"").starts_with("tile::"))
      return fmt::format("{}{}{}\n", is_in_language(file_) ? "" : place + ": ", language_warning, advice);

    const std::string broken = assertion();
    auto frame = frames_.begin();
    std::string text;
    if (!broken.empty() && is_in_language(file_)) {  // a rule of the language, which is reported where it was broken
      frame = users_frame();
      text = fmt::format("{}: error: {}\n", frame == frames_.end() ? place : frame->place, broken);
      const auto telling = std::ranges::find_if(frames_, [](const Frame& one) { return !values_in(one).empty(); });
      if (telling != frames_.end()) text += fmt::format("    with {}\n", values_in(*telling));
      if (frame != frames_.end()) text += fmt::format("    in {}\n", name_in(frame++->signature));
    } else {
      text = broken.empty() ? head_ + '\n' : fmt::format("{}: error: {}{}\"\n", place, failed_with, broken);
      for (const std::string& line : lines_) text += line + '\n';
    }
    for (; frame != frames_.end(); ++frame) {
      if (!is_in_language(frame->place))
        text += fmt::format("    in {}, from {}\n", name_in(frame->signature), frame->place);
    }
    return text;
  }

 private:
  static constexpr std::string_view failed_with = "static assertion failed with \"";

  [[nodiscard]] std::vector<Frame>::const_iterator users_frame() const {
    return std::ranges::find_if_not(frames_, is_in_language, &Frame::place);
  }

  std::string head_;
  std::string file_;
  std::vector<std::string> lines_;
  std::vector<Frame> frames_;
};

}  // namespace

std::string shorten_log(std::string_view log) {
  std::vector<Diagnostic> diagnostics;
  std::string others;
  for (bool is_open = false; const std::string_view line : split(trim(log), "\n")) {
    if (line.find(" detected in the compilation of ") != none || line.starts_with("Remark: ")) continue;
    const bool is_indented = line.starts_with(' ');
    if (!is_indented && (line.find("): error") != none || line.find("): warning") != none ||
                         line.find("): catastrophic error") != none)) {
      diagnostics.emplace_back(line);
      is_open = true;
    } else if (is_open = is_open && (is_indented || line.find("): note") != none); is_open) {
      diagnostics.back().add(line);
    } else if (!line.empty()) {
      others.append(line).push_back('\n');
    }
  }
  // Each role meets the same mistakes.
  std::vector<std::string> texts;
  for (const Diagnostic& one : diagnostics) {
    const auto says_where = [&](const Diagnostic& other) {
      return other.has_users_line() && other.assertion() == one.assertion();
    };
    if (!one.has_users_line() && !one.assertion().empty() && std::ranges::any_of(diagnostics, says_where)) continue;
    if (std::string text = one.text(); std::ranges::count(texts, text) == 0) texts.push_back(std::move(text));
  }
  return join(texts, "\n") + others;
}

std::string language_warnings(std::string_view log) {
  std::vector<std::string> lines;
  for (const std::string_view line : split(log, "\n")) {
    if (line.find(language_warning) != none) lines.emplace_back(line);
  }
  return join(lines, "\n");
}

}  // namespace tilemint::compiler
