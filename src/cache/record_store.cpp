#include "cache/record_store.hpp"

#include <fcntl.h>

#include <system_error>

#include "base/counters.hpp"
#include "base/log.hpp"
#include "base/os/filesystem.hpp"

namespace tilemint::cache {

std::vector<fs::path> list_records(const Folder& folder) {
  if (!folder.trusts(folder.tuning())) return {};
  std::vector<fs::path> paths = list_folder(folder.tuning());
  std::erase_if(paths,
                [](const fs::path& path) { return path.extension() != ".json" || !is_hex(path.stem().native(), 32); });
  return paths;
}

std::optional<Record> read_record(const fs::path& path) {
  try {
    const File file(path, O_RDONLY | O_NONBLOCK);
    if (is_world_writable(file.status())) throw Unreadable("any user can write to it");
    Record record = decode_record(file.read(0, max_record_bytes + 1));
    if (record.file_name() != path.filename()) throw Unreadable("it holds another problem than its name says");
    return record;
  } catch (const std::system_error& error) {
    if (error.code().value() == ENOENT || error.code().value() == ESTALE) return std::nullopt;
    throw Unreadable(error.code().message());
  }
}

std::optional<Record> find_record(const Folder& folder, const std::string& file_name) {
  const fs::path path = folder.tuning() / file_name;
  try {
    return folder.trusts(folder.tuning()) ? read_record(path) : std::nullopt;
  } catch (const Unreadable& error) {
    if (warn_once(path, fmt::format("ignoring the tuning record {}: {}", path.string(), error.what())))
      ++live_counters.faults;
    return std::nullopt;
  }
}

void quarantine(const fs::path& path) { fs::rename(path, fs::path(path).replace_extension(".damaged")); }

void merge_record(const Folder& folder, const Record& record) {
  const fs::path path = folder.tuning() / record.file_name();
  const ProcessLock lock = folder.lock_for_writing();
  std::optional<Record> merged;
  try {
    if (folder.trusts(folder.tuning())) merged = read_record(path);
  } catch (const Unreadable& error) {
    if (error.is_newer) {
      throw std::system_error(std::make_error_code(std::errc::file_exists),
                              fmt::format("{} stays as it is: {}", path.string(), error.what()));
    }
    quarantine(path);
  }
  if (merged) merged->merge(record);
  folder.write(path, encode(merged.value_or(record)));
}

}  // namespace tilemint::cache
