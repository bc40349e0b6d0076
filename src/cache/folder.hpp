// The layout of a cache's folder, and the rules for trusting and changing it: see docs/caching.md.
#pragma once

#include <memory>

#include "base/os/file_handle.hpp"
#include "cache/entry.hpp"
#include "cache/process_lock.hpp"

namespace tilemint::cache {

/// Whether any user can write to it.
inline bool is_world_writable(const struct stat& status) { return (status.st_mode & S_IWOTH) != 0; }

/// Failures are std::system_error.
class Folder {
 public:
  /// With an empty path there is no folder.
  explicit Folder(fs::path root) : root_(std::move(root)) {}

  [[nodiscard]] const fs::path& root() const { return root_; }
  [[nodiscard]] fs::path path_of(const Key& key) const;
  [[nodiscard]] fs::path tuning() const { return root_ / "tuning"; }

  /// Whether this subfolder exists and may be read. If any user can write to it or to the root, it warns once.
  [[nodiscard]] bool trusts(const fs::path& subfolder) const;

  /// The lock for work on one thing, such as compiling a kernel. It throws only an interrupt.
  [[nodiscard]] ProcessLock lock_for(const Digest& topic, Seconds timeout) const;

  /// The lock for changing any file. It creates the folder, removes what killed writers left, and throws if the lock
  /// stays busy. Its file keeps the count of bytes. With `ignores_stopped_holder`, the caller goes on without the lock
  /// if its holder is stopped.
  [[nodiscard]] ProcessLock lock_for_writing(bool ignores_stopped_holder = false) const;

  /// Readers see the old file or the whole new one. The caller has the lock for writing.
  void write(const fs::path& path, std::string_view bytes) const;

 private:
  [[nodiscard]] std::unique_ptr<File> open_locks() const;
  [[nodiscard]] mode_t make(const fs::path& subfolder) const;
  void remove_temporary_files(bool all) const;

  fs::path root_;
};

/// Whether this is so many hexadecimal digits in lower case.
bool is_hex(std::string_view text, std::size_t digits);

}  // namespace tilemint::cache
