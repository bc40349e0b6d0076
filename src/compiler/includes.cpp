#include "compiler/includes.hpp"

#include <algorithm>
#include <mutex>

#include "base/text.hpp"

namespace tilemint::compiler {
namespace {

std::size_t index_of(const EmbeddedFile* file) { return static_cast<std::size_t>(file - embedded_files().data()); }

struct ScannedHeader {
  std::once_flag is_scanned;
  Digest digest;
  std::vector<const EmbeddedFile*> includes;  ///< Null stands for any_header.
};

/// A header is read once in a process, and not at all unless a kernel reaches it.
const ScannedHeader& scan(const EmbeddedFile* file) {
  static auto* const headers = new ScannedHeader[embedded_files().size()];
  ScannedHeader& header = headers[index_of(file)];
  std::call_once(header.is_scanned, [&] {
    header.digest = Hasher().add(file->name).add(file->text).digest();
    for (const Include& include : includes_of(file->text)) {
      const EmbeddedFile* const found = find_embedded(include.name);
      if (found != nullptr || include.name == any_header) header.includes.push_back(found);
    }
  });
  return header;
}

void mark_reached(const EmbeddedFile* file, std::vector<bool>& reached) {
  if (file == nullptr) return reached.assign(reached.size(), true);
  if (reached[index_of(file)]) return;
  reached[index_of(file)] = true;
  for (const EmbeddedFile* next : scan(file).includes) mark_reached(next, reached);
}

}  // namespace

std::vector<Include> includes_of(std::string_view text) {
  constexpr std::size_t none = std::string_view::npos;
  std::vector<Include> includes;
  // From one '#' to the next, since a warm start scans most of the built-in headers.
  for (std::size_t at = text.find('#'), end = 0; at != none; at = text.find('#', end)) {
    const std::size_t begin = text.rfind('\n', at) + 1;
    end = text.find('\n', at);
    const std::string_view before = trim(text.substr(begin, at - begin));
    const std::string_view line = trim(text.substr(at + 1, end - at - 1));
    if (!before.empty() && !before.ends_with("*/")) continue;
    const std::string_view name = before.empty() && line.starts_with("include") ? trim(line.substr(7)) : "";
    const bool quoted = name.starts_with('"');
    const std::size_t close = quoted || name.starts_with('<') ? name.find(quoted ? '"' : '>', 1) : none;
    if (close != none) {
      includes.push_back({name.substr(1, close - 1), quoted});
    } else if (line.starts_with("include") || line.starts_with("/*") || line.find("__has_include") != none) {
      includes.push_back({any_header});
    }
  }
  return includes;
}

const EmbeddedFile* find_embedded(std::string_view name) {
  const auto files = embedded_files();
  const auto found = std::ranges::find(files, name, &EmbeddedFile::name);
  return found == files.end() ? nullptr : &*found;
}

void BuiltinHeaders::add(std::string_view name) {
  if (name == any_header) roots_.insert(any_header);
  if (const EmbeddedFile* const file = find_embedded(name)) roots_.insert(file->name);
}

void BuiltinHeaders::add_includes_of(std::string_view text) {
  for (const Include& include : includes_of(text)) add(include.name);
}

std::vector<const EmbeddedFile*> BuiltinHeaders::files() const {
  std::vector<bool> reached(embedded_files().size());
  for (const std::string_view name : roots_) mark_reached(find_embedded(name), reached);
  std::vector<const EmbeddedFile*> files;
  for (const EmbeddedFile& file : embedded_files()) {
    if (reached[index_of(&file)]) files.push_back(&file);
  }
  return files;
}

Digest BuiltinHeaders::digest() const {
  Hasher hasher;
  for (const EmbeddedFile* file : files()) hasher.add(scan(file).digest);
  return hasher.digest();
}

Digest embedded_digest() {
  BuiltinHeaders all;
  all.add(any_header);
  return all.digest();
}

}  // namespace tilemint::compiler
