#include "compiler/messages.hpp"

#include <fmt/core.h>

#include "base/text.hpp"

namespace tilemint::compiler {
namespace {

constexpr std::size_t none = std::string_view::npos;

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

}  // namespace

std::string shorten_log(std::string_view log) {
  std::string shorter;
  for (const std::string_view line : split(trim(log), "\n")) {
    if (line.find(" detected in the compilation of ") != none) continue;  // it names a virtual file
    const std::size_t step = line.find("instantiation of ");
    const std::size_t quote = line.find('"');
    const std::size_t place = line.rfind(" at line ");
    if (step == none || quote == none || place == none || place < quote || !line.starts_with(' ')) {
      shorter += without_blocks(line) + '\n';
      continue;
    }
    const std::string_view where = line.substr(place + 9);
    const std::size_t of = where.find(" of ");
    const std::string_view file = of == none ? "" : where.substr(of + 4);
    if (file == "instantiation" || file.starts_with("instance/") || file == "tile/gpu/entry.cuh" ||
        file == "tile/hopper/plan.cuh" || file == "tile/gpu/common.cuh")
      continue;
    shorter += fmt::format("    in {}, from {}({})\n", name_in(line.substr(quote + 1, line.rfind('"') - quote - 1)),
                           file.empty() ? "the same file" : file, where.substr(0, of));
  }
  return shorter;
}

}  // namespace tilemint::compiler
