#include "compiler/cubin.hpp"

#include <elf.h>

#include <cstring>

#include "base/text.hpp"

namespace tilemint::compiler {
namespace {

std::string_view part_of(std::string_view bytes, std::uint64_t offset, std::uint64_t size) {
  return offset <= bytes.size() && size <= bytes.size() - offset ? bytes.substr(offset, size) : std::string_view{};
}

/// All zeros if it lies outside the bytes.
template <class T>
T read_at(std::string_view bytes, std::uint64_t offset) {
  T value{};
  if (const auto part = part_of(bytes, offset, sizeof value); !part.empty())
    std::memcpy(&value, part.data(), sizeof value);
  return value;
}

/// The number that comes just before the first `words` after `from`.
int number_before(std::string_view log, std::size_t from, std::string_view words) {
  const std::size_t end = from == std::string_view::npos ? from : log.find(words, from);
  if (end == std::string_view::npos) return 0;
  const std::size_t begin = log.find_last_not_of("0123456789", end - 1) + 1;
  return static_cast<int>(parse_integer(log.substr(begin, end - begin)).value_or(0));
}

}  // namespace

std::optional<std::string_view> read_variable(std::string_view cubin, std::string_view name) {
  const auto header = read_at<Elf64_Ehdr>(cubin, 0);
  const auto section = [&](std::size_t index) {
    return read_at<Elf64_Shdr>(cubin, header.e_shoff + index * sizeof(Elf64_Shdr));
  };
  const auto contents = [&](std::size_t index) {
    return part_of(cubin, section(index).sh_offset, section(index).sh_size);
  };
  const std::string wanted = std::string(name) + '\0';
  for (std::size_t index = 0; index < header.e_shnum; ++index) {
    if (section(index).sh_type != SHT_SYMTAB) continue;
    const std::string_view names = contents(section(index).sh_link);
    const std::string_view symbols = contents(index);
    for (std::size_t offset = 0; offset < symbols.size(); offset += sizeof(Elf64_Sym)) {
      const auto symbol = read_at<Elf64_Sym>(symbols, offset);
      if (part_of(names, symbol.st_name, wanted.size()) != wanted) continue;
      const std::string_view value = part_of(contents(symbol.st_shndx), symbol.st_value, symbol.st_size);
      if (!value.empty()) return value;
    }
  }
  return std::nullopt;
}

Usage read_usage(std::string_view log, const std::string& symbol) {
  const std::size_t from = log.find("Compiling entry function '" + symbol + "'");
  return {number_before(log, from, " registers"), number_before(log, from, " bytes spill stores")};
}

}  // namespace tilemint::compiler
