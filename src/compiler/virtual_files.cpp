#include "compiler/virtual_files.hpp"

#include <system_error>

#include "base/log.hpp"
#include "base/text.hpp"
#include "compiler/builtin_headers.hpp"

namespace tilemint::compiler {
namespace {

constexpr std::string_view virtual_root = "/tilemint/";
constexpr std::string_view own_name = ".tilemint_file";
constexpr std::string_view keep_mark = "#pragma tilemint_keep\n";
constexpr std::string_view skip_mark = "#pragma tilemint_skip\n";
constexpr std::string_view end_mark = "#pragma tilemint_end\n";

/// The text under a #line, so that messages and line information give that name. A system header gives no warnings.
std::string under_name(std::string_view name, std::string_view text, bool is_system_header = false) {
  std::string named = is_system_header ? "# 1 \"" : "#line 1 \"";
  for (const char c : name) {
    const bool is_plain = c >= ' ' && c < 127 && c != '"' && c != '\\';
    named += is_plain ? std::string(1, c) : fmt::format("\\{:03o}", c == '\n' || c == '\r' ? ' ' : c & 0xFF);
  }
  named.append(is_system_header ? "\" 3\n" : "\"\n");
  // NVRTC takes the byte FF, a letter in Latin-1 and CP1251, for the end of the file. In a literal this is the same
  // byte.
  for (std::size_t at = 0; (at = text.find('\xFF')) != std::string_view::npos; text.remove_prefix(at + 1))
    named.append(text.substr(0, at)).append("\\377");
  return named.append(text);
}

constexpr std::string_view config_header = "tile/core/config.cuh";

/// What the preprocessor needs of a built-in header to read the user's files: the language's macros, and the includes.
/// The code itself would be at the mercy of the user's macros.
std::string without_code(const SourceFile& file) {
  if (file.name == config_header) return std::string(file.text);
  std::string text = "#pragma once\n";
  if (is_of_language(file.name)) text += fmt::format("#include \"{}\"\n", config_header);
  if (file.name == "tile/tile.cuh")
    text += fmt::format("#ifdef TILE_PORTABLE\n#include \"{}\"\n#endif\n", portable_header);
  std::vector<Directive> directives;
  if (!is_of_language(file.name)) tokenize(file.text, &directives);
  for (const Directive& directive : directives) {
    if (directive.name == "include") text += fmt::format("#include {}\n", directive.rest);
  }
  return text;
}

}  // namespace

/// `digest` covers the text.
std::string VirtualFiles::as_file(const Digest& digest, const fs::path& name, std::string_view text) const {
  const fs::path path = options_.source_folder / digest.hex().substr(0, 12) / name;
  try {
    if (!is_file(path)) {
      make_private_folder(path.parent_path());
      replace_file(path, text);
    }
  } catch (const std::system_error& error) {
    warn_once(options_.source_folder, fmt::format("a profiler will not find the kernels' sources: {}", error.what()));
  }
  return under_name(path.string(), text);
}

std::string VirtualFiles::text_of(const SourceFile& file) const {
  const bool is_system = file.origin == SourceFile::Origin::toolkit;
  if (options_.source_folder.empty()) return under_name(file.name, file.text, is_system);
  std::error_code error;
  if (!file.path.empty()) return under_name(fs::weakly_canonical(file.path, error).string(), file.text, is_system);
  if (file.origin != SourceFile::Origin::user) return as_file(embedded_digest(), file.name, file.text);
  const fs::path name = fs::path(file.name).filename();
  return as_file(file.digest, name.has_extension() ? name : "source.cuh", file.text);
}

std::string VirtualFiles::entry_text(const std::string& text) const {
  return options_.source_folder.empty() ? under_name("instantiation", text)
                                        : as_file(Digest::of(text), "entry.cu", text);
}

std::vector<VirtualFile> VirtualFiles::read(const std::string& path) {
  Lookup lookup{Lookup::angled, path};
  if (const std::size_t slash = path.find('/', virtual_root.size());
      path.starts_with(virtual_root) && slash != std::string::npos) {
    const std::string_view folder = std::string_view(path).substr(virtual_root.size(), slash - virtual_root.size());
    if (const auto number = parse_integer(folder)) lookup = {static_cast<int>(*number), path.substr(slash + 1)};
    if (folder == "angled") lookup.name = path.substr(slash + 1);
    if (folder == "builtin") lookup = {Lookup::from_builtin, path.substr(slash + 1)};
  }
  // A helper that takes over from a dead one asks for a file that was sent already.
  const auto again =
      lookup.name.starts_with(own_name) ? parse_integer(lookup.name.substr(own_name.size())) : std::nullopt;
  const std::optional<int> number = again ? static_cast<int>(*again) : includes_->find(lookup);
  if (!number || includes_->file(*number) == nullptr) return {};

  const SourceFile& file = *includes_->file(*number);
  const bool is_builtin = file.origin == SourceFile::Origin::builtin;
  const std::string own_path =
      fmt::format("{}{}/{}{}", virtual_root, is_builtin ? "builtin" : std::to_string(*number), own_name, *number);
  std::string stub = fmt::format("#include \"{}\"\n", own_path);
  if (is_builtin && file.name == config_header) stub.insert(0, options_.language_macros);
  if (options_.is_for_outline)
    stub = fmt::format("{}{}{}", file.origin == SourceFile::Origin::user ? keep_mark : skip_mark, stub, end_mark);
  std::vector<VirtualFile> files;
  if (!again) files.push_back({path, std::move(stub)});
  if (sent_.insert(&file).second || again)
    files.push_back({own_path, is_builtin && options_.is_for_outline ? without_code(file) : text_of(file)});
  return files;
}

std::vector<VirtualFile> VirtualFiles::included_by_entry(std::string_view text) {
  std::vector<Directive> directives;
  tokenize(text, &directives);
  std::vector<VirtualFile> files;
  for (const auto& [directive, rest] : directives) {
    if (directive != "include" || !rest.starts_with('"')) continue;
    const fs::path path = fs::path(virtual_entry).replace_filename(rest.substr(1, rest.size() - 2));
    for (VirtualFile& file : read(path)) files.push_back(std::move(file));
  }
  return files;
}

std::string marked_parts(std::string_view preprocessed) {
  std::string kept;
  std::vector<bool> keeps{false};
  while (!preprocessed.empty()) {
    const std::string_view line =
        preprocessed.substr(0, std::min(preprocessed.find('\n'), preprocessed.size() - 1) + 1);
    preprocessed.remove_prefix(line.size());
    if (line == keep_mark || line == skip_mark) {
      keeps.push_back(line == keep_mark);
    } else if (line == end_mark && keeps.size() > 1) {
      keeps.pop_back();
    } else if (keeps.back()) {
      kept += line;
    }
  }
  return kept;
}

}  // namespace tilemint::compiler
