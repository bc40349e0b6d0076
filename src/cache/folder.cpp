#include "cache/folder.hpp"

#include <fcntl.h>
#include <unistd.h>

#include <bit>
#include <system_error>

#include "base/log.hpp"
#include "base/os/filesystem.hpp"
#include "base/text.hpp"

namespace tilemint::cache {
namespace {

// These names cannot be those of a user's own files, whatever folder was chosen.
constexpr std::string_view lock_name = "tilemint.lock";
constexpr std::string_view temporary_name = "tilemint.tmp";

[[noreturn]] void fail_because(std::errc code, const std::string& text) {
  throw std::system_error(std::make_error_code(code), text);
}

std::string untrusted_message(const fs::path& folder) {
  return fmt::format(
      "any user can write to {0}, so it is not used as a cache; choose a private folder, or run chmod o-w {1}",
      folder.string(), shell_quoted(folder.native()));
}

/// Creates the folder for this user alone if it is missing, and returns its permissions.
mode_t make_trusted(const fs::path& folder) {
  make_private_folder(folder);
  struct stat status {};
  if (::stat(folder.c_str(), &status) != 0) fail_on("create", folder);
  if (is_world_writable(status)) fail_because(std::errc::permission_denied, untrusted_message(folder));
  return status.st_mode & 07775;
}

}  // namespace

bool is_hex(std::string_view text, std::size_t digits) {
  return text.size() == digits && text.find_first_not_of("0123456789abcdef") == std::string_view::npos;
}

fs::path Folder::path_of(const Key& key) const {
  const std::string name = key.text();
  return root_ / name.substr(0, 2) / name;
}

bool Folder::trusts(const fs::path& subfolder) const {
  for (const fs::path* folder : {&root_, &subfolder}) {
    struct stat status {};
    if (root_.empty() || ::stat(folder->c_str(), &status) != 0 || !S_ISDIR(status.st_mode)) return false;
    if (!is_world_writable(status)) continue;
    warn_once(root_, untrusted_message(*folder));
    return false;
  }
  return true;
}

/// What is inside gets the root's permissions, so that one chmod of an empty cache shares it with a group.
mode_t Folder::make(const fs::path& subfolder) const {
  const mode_t mode = make_trusted(root_);
  if (::mkdir(subfolder.c_str(), mode) == 0) {
    ::chmod(subfolder.c_str(), mode);
  } else {
    make_trusted(subfolder);
  }
  return mode;
}

std::unique_ptr<File> Folder::open_locks() const {
  // Whoever can read the file can hold its locks, so only those who can write to the cache may.
  const mode_t mode = (make_trusted(root_) & S_IWGRP) != 0 ? 0660 : 0600;
  auto file = std::make_unique<File>(root_ / lock_name, O_RDWR | O_CREAT | O_NOFOLLOW, mode);
  if ((file->status().st_mode & 0777) != mode) ::fchmod(file->number(), mode);
  return file;
}

ProcessLock Folder::lock_for(const Digest& topic, Seconds timeout) const {
  if (root_.empty()) return {};
  try {
    return {open_locks(), std::bit_cast<std::array<std::uint64_t, 2>>(topic.bytes)[0] >> 2 | 1, timeout};
  } catch (const std::system_error&) {  // the write that follows will tell of it
    return {};
  }
}

ProcessLock Folder::lock_for_writing(bool ignores_stopped_holder) const {
  ProcessLock lock(open_locks(), 0, std::min(Seconds(settings().cache_wait), Seconds(20)) + Seconds(4));
  if (lock.state == File::Lock::busy && !(ignores_stopped_holder && lock.is_holder_stopped))
    fail_because(std::errc::timed_out, fmt::format("another process keeps {} locked", (root_ / lock_name).string()));
  remove_temporary_files(lock.state == File::Lock::held);
  return lock;
}

/// Without the lock, only age shows that a file's writer is gone.
void Folder::remove_temporary_files(bool all) const {
  std::error_code error;
  if (fs::is_symlink(root_ / temporary_name, error)) return;
  for (const fs::path& path : list_folder(root_ / temporary_name)) {
    const bool is_old = fs::file_time_type::clock::now() - fs::last_write_time(path, error) > std::chrono::hours(1);
    if (path.extension() == ".tmp" && is_hex(path.stem().native(), 16) && (all || (is_old && !error)))
      ::unlink(path.c_str());
  }
}

void Folder::write(const fs::path& path, std::string_view bytes) const {
  const mode_t mode = make(root_ / temporary_name);
  (void)make(path.parent_path());
  replace_file(path, bytes, root_ / temporary_name, (mode & 0664) | 0044);
}

}  // namespace tilemint::cache
