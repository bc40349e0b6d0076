#include "compiler/sources.hpp"

#include <algorithm>
#include <map>
#include <set>

#include "base/fail.hpp"

namespace tilemint::compiler {
namespace {

/// Empty if there is no such file.
fs::path resolve(const Include& include, const fs::path& includer, const std::vector<fs::path>& folders) {
  if (include.name == any_header) return {};
  const fs::path name(include.name);
  std::vector<fs::path> candidates;
  if (name.is_absolute() || (include.quoted && !includer.empty())) candidates.push_back(includer.parent_path() / name);
  for (const fs::path& folder : folders) candidates.push_back(folder / name);
  const auto found = std::ranges::find_if(candidates, is_file);
  return found == candidates.end() ? fs::path() : *found;
}

fs::path identity_of(const fs::path& path) {
  std::error_code error;
  return fs::canonical(path, error);
}

bool is_of_language(std::string_view name) { return name.starts_with("tile/") && find_embedded(name) != nullptr; }

/// Such as an installed one. A user's own file wins over any other of ours, so that a later release may add headers.
bool is_copy_of_language(const fs::path& found, std::string_view name) {
  const std::string_view path = found.native();
  return is_of_language(name) && is_file(fs::path(path.substr(0, path.size() - name.size())) / "tile/tile.cuh");
}

constexpr std::size_t max_source_bytes = std::size_t{64} << 20;
constexpr std::size_t max_source_files = 2000;

class Collector {
 public:
  explicit Collector(const std::vector<fs::path>& folders) : folders_(folders) {}

  /// Returns the name under which the file is included.
  std::string add(const std::string& text, std::string shown_name, const fs::path& path) {
    const std::size_t number = sources_.files.size();
    if ((bytes_ += text.size()) > max_source_bytes || number == max_source_files) {
      refuse("with {}, the source and its headers are too large: the limits are {} MiB and {} files", shown_name,
             max_source_bytes >> 20, max_source_files);
    }
    std::string name = fmt::format("tilemint_source_{}", number);
    sources_.files.push_back({name, std::move(shown_name), "", path.empty() ? path : identity_of(path)});
    if (!path.empty()) names_[identity_of(path)] = name;

    std::string renamed;
    const char* rest = text.data();
    for (const Include& include : includes_of(text)) {
      const fs::path found = resolve(include, path, folders_);
      if (found.empty() || is_copy_of_language(found, include.name)) {
        sources_.headers.add(include.name);
        add_other(include.name);
        continue;
      }
      const auto known = names_.find(identity_of(found));
      renamed.append(rest, include.name.data());
      renamed += known != names_.end() ? known->second : add(read_text(found), found, found);
      rest = include.name.data() + include.name.size();
    }
    sources_.files[number].text = renamed.append(rest);
    return name;
  }

  Sources finish() {
    Hasher hasher;
    hasher.add(sources_.headers.digest());
    for (const SourceFile& file : sources_.files) hasher.add(file.text);
    sources_.digest = hasher.digest();
    return std::move(sources_);
  }

 private:
  void add_other(std::string_view name) {
    if (name == any_header || !others_.emplace(name).second) return;
    if (is_of_language(name)) {
      sources_.uses_language = true;
    } else if (const EmbeddedFile* file = find_embedded(name)) {
      sources_.builtin.push_back(file->text);
      for (const Include& include : includes_of(file->text)) add_other(include.name);
    } else {
      sources_.outside.emplace_back(name);
    }
  }

  const std::vector<fs::path>& folders_;
  Sources sources_;
  std::size_t bytes_ = 0;
  std::map<fs::path, std::string> names_;
  std::set<std::string> others_;
};

void hash_header(const fs::path& path, const std::vector<fs::path>& folders, std::set<fs::path>& seen, Hasher& hasher) {
  if (path.empty() || !seen.insert(path.lexically_normal()).second) return;
  const std::string text = read_text(path);
  hasher.add(text);
  for (const Include& include : includes_of(text)) hash_header(resolve(include, path, folders), folders, seen, hasher);
}

}  // namespace

Sources snapshot(const std::string& text, std::string shown_name, const fs::path& path,
                 const std::vector<fs::path>& folders) {
  for (const fs::path& folder : folders) {
    std::error_code error;
    if (!fs::is_directory(folder, error)) refuse("the include folder {} does not exist", folder.string());
  }
  Collector collector(folders);
  collector.add(text, std::move(shown_name), path);
  return collector.finish();
}

Digest hash_headers(const std::vector<std::string>& includes, const std::vector<fs::path>& folders) {
  Hasher hasher;
  std::set<fs::path> seen;
  for (const std::string& name : includes) hash_header(resolve({name, false}, {}, folders), folders, seen, hasher);
  return hasher.digest();
}

}  // namespace tilemint::compiler
