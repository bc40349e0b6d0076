#include "cache/store.hpp"

#include <system_error>

#include "base/files.hpp"
#include "base/log.hpp"

namespace tilemint::cache {
namespace {

std::optional<Entry> read_entry(const fs::path& path) {
  if (!is_file(path)) return std::nullopt;
  std::string fault;
  try {
    std::optional<Entry> entry = decode(read_file(path), fault);
    if (entry && entry->key.text() == path.filename()) return entry;
    if (entry) fault = "it holds another key";
  } catch (const std::system_error& error) {
    fault = error.code().message();
  }
  warn_once(path, fmt::format("ignoring the cache entry {}: {}", path.string(), fault));
  return std::nullopt;
}

}  // namespace

fs::path Store::path_of(const Key& key) const {
  const std::string name = key.text();
  return folder_ / name.substr(0, 2) / name;
}

std::optional<Entry> Store::find(const Key& key) const {
  return folder_.empty() ? std::nullopt : read_entry(path_of(key));
}

std::optional<Entry> Store::find_any(const Digest& content) const {
  if (folder_.empty()) return std::nullopt;
  for (const fs::path& path : list_folder(path_of({content, {}}).parent_path(), content.hex())) {
    if (path.has_extension()) continue;  // still being written
    if (auto entry = read_entry(path)) return entry;
  }
  return std::nullopt;
}

void Store::put(const Entry& entry) const {
  if (folder_.empty()) return;
  const fs::path path = path_of(entry.key);
  try {
    make_private_folder(path.parent_path());
    replace_file(path, encode(entry));
  } catch (const std::system_error& error) {
    warn_once(folder_, fmt::format("compiled kernels stay in memory only: {}", error.what()));
  }
}

}  // namespace tilemint::cache
