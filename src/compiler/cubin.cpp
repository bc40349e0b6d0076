#include "compiler/cubin.hpp"

#include <cxxabi.h>
#include <elf.h>

#include <cstdlib>
#include <cstring>
#include <memory>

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

std::string_view name_at(std::string_view names, std::size_t offset) {
  const std::string_view rest = names.substr(std::min(offset, names.size()));
  return rest.substr(0, rest.find('\0'));
}

/// A cubin is an ELF file.
struct Elf {
  std::string_view bytes;
  Elf64_Ehdr header = read_at<Elf64_Ehdr>(bytes, 0);

  [[nodiscard]] Elf64_Shdr section(std::size_t index) const {
    return read_at<Elf64_Shdr>(bytes, header.e_shoff + index * sizeof(Elf64_Shdr));
  }
  [[nodiscard]] std::string_view contents(std::size_t index) const {
    return part_of(bytes, section(index).sh_offset, section(index).sh_size);
  }
  [[nodiscard]] std::string_view name_of(std::size_t index) const {
    return name_at(contents(header.e_shstrndx), section(index).sh_name);
  }

  /// Calls `f(number, symbol, name)`.
  template <class F>
  void for_each_symbol(F f) const {
    for (std::size_t index = 0; index < header.e_shnum; ++index) {
      if (section(index).sh_type != SHT_SYMTAB) continue;
      for (std::size_t i = 0; i < contents(index).size() / sizeof(Elf64_Sym); ++i) {
        const auto symbol = read_at<Elf64_Sym>(contents(index), i * sizeof(Elf64_Sym));
        f(i, symbol, name_at(contents(section(index).sh_link), symbol.st_name));
      }
    }
  }
};

/// NVRTC puts what has internal linkage into namespaces of its own making.
std::string source_name_of(const std::string& symbol) {
  const std::unique_ptr<char, decltype(&std::free)> demangled(
      symbol.starts_with("_Z") ? ::abi::__cxa_demangle(symbol.c_str(), nullptr, nullptr, nullptr) : nullptr, std::free);
  std::string name = demangled ? demangled.get() : symbol;
  if (name.starts_with("_INTERNAL_")) name.erase(0, name.find("::") + 2);
  constexpr std::string_view anonymous = "(anonymous namespace)::";
  for (std::size_t at = 0; (at = name.find(anonymous)) != std::string::npos;) name.erase(at, anonymous.size());
  return name;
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
  const Elf elf{cubin};
  std::optional<std::string_view> found;
  elf.for_each_symbol([&](std::size_t, const Elf64_Sym& symbol, std::string_view its_name) {
    const std::string_view value = part_of(elf.contents(symbol.st_shndx), symbol.st_value, symbol.st_size);
    if (its_name == name && !value.empty()) found = value;
  });
  return found;
}

std::vector<CubinVariable> variables_in(std::string_view cubin) {
  const Elf elf{cubin};
  std::vector<CubinVariable> variables;
  elf.for_each_symbol([&](std::size_t, const Elf64_Sym& symbol, std::string_view name) {
    const std::string_view section = elf.name_of(symbol.st_shndx);
    const bool is_constant = section == ".nv.constant3";
    if (ELF64_ST_TYPE(symbol.st_info) == STT_SECTION || !(is_constant || section.starts_with(".nv.global"))) return;
    variables.push_back({source_name_of(std::string(name)), std::string(name), symbol.st_size, is_constant});
  });
  return variables;
}

ResourceUsage read_usage(std::string_view log, const std::string& symbol) {
  const std::size_t from = log.find("Compiling entry function '" + symbol + "'");
  return {number_before(log, from, " registers"), number_before(log, from, " bytes spill stores")};
}

std::optional<ResourceUsage> usage_in_cubin(std::string_view cubin, std::string_view symbol) {
  struct Attribute {
    std::uint8_t format, kind;
    std::uint16_t bytes;  ///< In the sized format, of what follows.
  };
  constexpr int sized = 4, frame_size = 0x11, register_count = 0x2f;
  const Elf elf{cubin};
  std::optional<std::size_t> kernel;
  elf.for_each_symbol([&](std::size_t number, const Elf64_Sym&, std::string_view name) {
    if (name == symbol) kernel = number;
  });
  if (!kernel) return std::nullopt;
  ResourceUsage usage;
  for (std::size_t index = 0; index < elf.header.e_shnum; ++index) {
    const std::string_view list = elf.name_of(index) == ".nv.info" ? elf.contents(index) : "";
    for (std::size_t at = 0; at < list.size();) {
      const auto attribute = read_at<Attribute>(list, at);
      if (attribute.format == sized && read_at<std::uint32_t>(list, at + 4) == *kernel) {
        if (attribute.kind == register_count) usage.registers = read_at<int>(list, at + 8);
        if (attribute.kind == frame_size) usage.spill_bytes = read_at<int>(list, at + 8);
      }
      at += sizeof attribute + (attribute.format == sized ? attribute.bytes : 0);
    }
  }
  return usage;
}

}  // namespace tilemint::compiler
