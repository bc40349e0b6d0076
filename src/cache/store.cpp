#include "cache/store.hpp"

#include <fcntl.h>
#include <unistd.h>

#include <algorithm>
#include <cstring>
#include <ctime>
#include <system_error>

#include "base/counters.hpp"
#include "base/log.hpp"
#include "base/os/filesystem.hpp"

namespace tilemint::cache {
namespace {

constexpr std::time_t hour = 3600;

/// The lock file's content. It rises before an entry is written, so a killed writer leaves it too high and never too
/// low. Listing the folder corrects it, and is also due daily, since files may be copied in by hand.
struct SizeCounter {
  std::uint64_t bytes = 0;
  std::int64_t listed_at = 0;
  std::uint64_t check = 0;

  static std::optional<SizeCounter> read(const File& file) {
    SizeCounter count;
    if (::pread(file.number(), &count, sizeof count, 0) != sizeof count) return std::nullopt;
    const bool is_recent = count.check == count.mixed() && std::abs(std::time(nullptr) - count.listed_at) < 24 * hour;
    return is_recent ? std::optional(count) : std::nullopt;
  }

  void write(const File& file, const fs::path& root) {
    check = mixed();
    if (::pwrite(file.number(), this, sizeof *this, 0) != sizeof *this) fail_on("write to", root);
  }

  [[nodiscard]] std::uint64_t mixed() const {
    return ~bytes * 0x9E3779B97F4A7C15 + static_cast<std::uint64_t>(listed_at);
  }
};

bool is_due_for_marking(const struct stat& status) { return std::abs(std::time(nullptr) - status.st_mtime) > hour; }

bool is_entry_name(std::string_view name, std::string_view subfolder) {
  return name.size() == 65 && name.starts_with(subfolder) && is_hex(name.substr(0, 32), 32) && name[32] == '-' &&
         is_hex(name.substr(33), 32);
}

}  // namespace

std::optional<Entry> Store::read(const fs::path& path, std::string& fault, bool marks_use) {
  try {
    const File file(path, O_RDONLY | O_NONBLOCK);
    const struct stat status = file.status();
    if (!S_ISREG(status.st_mode) || static_cast<std::uint64_t>(status.st_size) > max_entry_bytes ||
        is_world_writable(status)) {
      fault = is_world_writable(status) ? "any user can write to it" : "it is not a cache entry";
      return std::nullopt;
    }
    std::optional<Entry> entry = decode(file.read(), fault);
    if (!entry) return entry;
    if (entry->key.text() != path.filename()) {
      fault = "it holds another key";
      return std::nullopt;
    }
    if (marks_use && is_due_for_marking(status)) ::futimens(file.number(), nullptr);
    return entry;
  } catch (const std::system_error& error) {
    // On NFS, an entry that another machine has just replaced or removed is stale.
    const int code = error.code().value();
    if (code != ENOENT && code != ESTALE) fault = error.code().message();
    return std::nullopt;
  } catch (const std::bad_alloc&) {
    fault = "it is too large for the memory that this process may use";
    return std::nullopt;
  }
}

std::optional<Entry> Store::read_or_warn(const fs::path& path, bool marks_use) const {
  std::string fault;
  std::optional<Entry> entry = read(path, fault, marks_use && limit_.has_value());
  if (!fault.empty() && warn_once(path, fmt::format("ignoring the cache entry {}: {}", path.string(), fault)))
    ++live_counters.faults;
  return entry;
}

std::optional<Entry> Store::find(const Key& key) const {
  const fs::path path = folder_.path_of(key);
  return folder_.trusts(path.parent_path()) ? read_or_warn(path, true) : std::nullopt;
}

void Store::mark_used(const Key& key) const {
  const fs::path path = folder_.path_of(key);
  struct stat status {};
  if (!folder_.root().empty() && ::stat(path.c_str(), &status) == 0 && is_due_for_marking(status))
    ::utimensat(AT_FDCWD, path.c_str(), nullptr, 0);
}

bool Store::find_by_digits(const Digest& content, std::size_t digits, const std::function<bool(Entry&&)>& visit) const {
  const fs::path subfolder = folder_.path_of({content, {}}).parent_path();
  if (!folder_.trusts(subfolder)) return false;
  return std::ranges::any_of(list_folder(subfolder, content.hex().substr(0, digits)), [&](const fs::path& path) {
    std::optional<Entry> entry = is_entry_name(path.filename().native(), "") ? read_or_warn(path, false) : std::nullopt;
    return entry && visit(std::move(*entry));
  });
}

bool Store::find_each(const Prefix& prefix, const std::function<bool(Entry&&)>& visit) const {
  return find_by_digits(first_with(prefix), 2 * prefix.size(), visit);
}

bool Store::find_each(const Digest& content, const std::function<bool(Entry&&)>& visit) const {
  return find_by_digits(content, 2 * content.bytes.size(), visit);
}

bool Store::put(const Entry& entry) const {
  try {
    if (!folder_.root().empty()) put_or_throw(entry);
    return true;
  } catch (const std::system_error& error) {
    ++live_counters.faults;
    warn_once(folder_.root(), fmt::format("compiled kernels stay in memory only: {}", error.what()));
    return false;
  }
}

void Store::put_or_throw(const Entry& entry) const {
  const std::string bytes = encode(entry);
  const std::uint64_t limit = limit_.value_or(0);
  if (bytes.size() > std::min(limit, max_entry_bytes)) {
    throw std::system_error(
        std::make_error_code(std::errc::file_too_large),
        fmt::format("an entry of {} bytes does not fit a TILEMINT_CACHE_SIZE of {}", bytes.size(), limit));
  }
  // Entries are renamed into place, so without the lock only the count can go wrong, until the next listing.
  const ProcessLock lock = folder_.lock_for_writing(true);
  const std::uint64_t room = limit - bytes.size();
  std::optional<SizeCounter> count = SizeCounter::read(*lock.file);
  if (!count || count->bytes > room) {
    // Freeing a tenth at a time keeps the mean cost of an insert the same, however many entries must be listed.
    std::vector<Listed> removed;
    count = SizeCounter{evict(room, std::min(room, limit - limit / 10), removed), std::time(nullptr)};
    live_counters.evictions += removed.size();
  }
  count->bytes += bytes.size();
  count->write(*lock.file, folder_.root());
  folder_.write(folder_.path_of(entry.key), bytes);
}

std::vector<Store::Listed> Store::list() const {
  std::vector<Listed> entries;
  if (!folder_.trusts(folder_.root())) return entries;
  for (const fs::path& subfolder : list_folder(folder_.root())) {
    struct stat status {};
    const std::string digits = subfolder.filename();
    if (!is_hex(digits, 2) || ::lstat(subfolder.c_str(), &status) != 0 || !S_ISDIR(status.st_mode) ||
        !folder_.trusts(subfolder))
      continue;
    for (fs::path& path : list_folder(subfolder)) {
      if (!is_entry_name(path.filename().native(), digits) || ::lstat(path.c_str(), &status) != 0 ||
          !S_ISREG(status.st_mode))
        continue;
      entries.push_back({std::move(path),
                         static_cast<std::uint64_t>(status.st_size),
                         {status.st_mtim.tv_sec, status.st_mtim.tv_nsec}});
    }
  }
  return entries;
}

/// If there are more than `limit` bytes, goes down to `goal`. Returns what is left.
std::uint64_t Store::evict(std::uint64_t limit, std::uint64_t goal, std::vector<Listed>& removed) const {
  std::vector<Listed> entries = list();
  std::uint64_t total = 0;
  for (const Listed& entry : entries) total += entry.bytes;
  if (total <= limit && goal > 0) return total;
  std::ranges::sort(entries, {}, &Listed::used);
  for (Listed& entry : entries) {
    if (total <= goal && goal > 0) break;
    if (::unlink(entry.path.c_str()) != 0 && errno != ENOENT) fail_on("remove", entry.path);
    total -= entry.bytes;
    removed.push_back(std::move(entry));
  }
  return total;
}

std::vector<Store::Listed> Store::shrink_to(std::uint64_t bytes) const {
  std::vector<Listed> removed;
  if (!folder_.trusts(folder_.root())) return removed;
  const ProcessLock lock = folder_.lock_for_writing();
  SizeCounter{evict(bytes, bytes, removed), std::time(nullptr)}.write(*lock.file, folder_.root());
  return removed;
}

}  // namespace tilemint::cache
