#include "compiler/source_tree.hpp"

#include "base/fail.hpp"
#include "compiler/builtin_headers.hpp"

namespace tilemint::compiler {
namespace {

constexpr std::size_t max_source_bytes = std::size_t{64} << 20;
constexpr std::size_t max_source_files = 2000;

fs::path absolute_path(const fs::path& path) {
  std::error_code error;
  return path.empty() ? path : fs::absolute(path, error);
}

/// Such as an installed one. A user's own file wins over any other of ours, so that a later release may add headers.
bool is_copy_of_language(const fs::path& folder, std::string_view name) {
  return is_of_language(name) && find_builtin(name) != nullptr && is_file(folder / "tile/tile.cuh");
}

}  // namespace

void check_source_size(std::size_t bytes, std::size_t files, std::string_view name) {
  if (bytes > max_source_bytes || files > max_source_files) {
    refuse("with {}, the source and its headers are too large: the limits are {} MiB and {} files", name,
           max_source_bytes >> 20, max_source_files);
  }
}

SourceTree::SourceTree(SourceFile::Origin origin, const std::vector<fs::path>& folders) : origin_(origin) {
  for (const fs::path& folder : folders) {
    std::error_code error;
    if (!fs::is_directory(folder, error)) refuse("the include folder {} does not exist", folder.string());
    folders_.push_back({absolute_path(folder), folder});
  }
}

const SourceFile& SourceTree::keep(std::string text, std::string name, const fs::path& path) {
  if (origin_ == SourceFile::Origin::user) check_source_size(bytes_ + text.size(), files_.size() + 1, name);
  bytes_ += text.size();
  const std::string_view kept = texts_.emplace_back(std::move(text));
  return files_.emplace_back(SourceFile{origin_, std::move(name), kept, Digest::of(kept), path});
}

const SourceFile& SourceTree::add(std::string text, std::string name, const fs::path& path) {
  const std::lock_guard lock(mutex_);
  const SourceFile& file = keep(std::move(text), std::move(name), absolute_path(path));
  std::error_code error;
  if (!path.empty()) by_real_path_[fs::canonical(path, error)] = &file;
  return file;
}

void SourceTree::add(const Edge& edge) {
  const std::lock_guard lock(mutex_);
  lookups_[{edge.includer, edge.name}] = edge.file;
}

/// All the names of one file give the same SourceFile, as `#pragma once` needs.
const SourceFile* SourceTree::open(const Folder& folder, const std::string& name) {
  const fs::path path = folder.path / name;
  if (!is_file(path) || is_copy_of_language(folder.path, name)) return nullptr;
  std::error_code error;
  const SourceFile*& file = by_real_path_[fs::canonical(path, error)];
  if (file == nullptr) file = &keep(read_text(path), folder.as_given / name, path);
  return file;
}

const SourceFile* SourceTree::find(const SourceFile* includer, const std::string& name) {
  if (name.starts_with('/')) includer = nullptr;
  const std::lock_guard lock(mutex_);
  if (includer != nullptr && includer->path.empty() && !lookups_.contains({includer, name}))
    return nullptr;  // which is not kept, since that includer may not be a file of this tree
  if (const auto known = lookups_.find({includer, name}); known != lookups_.end()) return known->second;
  const SourceFile* file = nullptr;
  if (name.starts_with('/')) {
    file = open({}, name);
  } else if (includer == nullptr) {
    for (std::size_t i = 0; i < folders_.size() && file == nullptr; ++i) file = open(folders_[i], name);
  } else {
    file = open({includer->path.parent_path(), fs::path(includer->name).parent_path()}, name);
  }
  return lookups_[{includer, name}] = file;
}

std::vector<SourceTree::Edge> SourceTree::edges() const {
  const std::lock_guard lock(mutex_);
  std::vector<Edge> edges;
  for (const auto& [lookup, file] : lookups_) {
    if (file != nullptr) edges.push_back({lookup.first, lookup.second, file});
  }
  return edges;
}

std::vector<fs::path> SourceTree::folders() const {
  std::vector<fs::path> paths;
  paths.reserve(folders_.size());
  for (const Folder& folder : folders_) paths.push_back(folder.path);
  return paths;
}

}  // namespace tilemint::compiler
