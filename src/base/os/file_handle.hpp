#pragma once

#include <sys/stat.h>

#include <chrono>
#include <cstdint>
#include <filesystem>
#include <optional>
#include <string>
#include <string_view>

namespace tilemint {

namespace fs = std::filesystem;

/// Throws std::system_error for errno, as "cannot <action> <path>".
[[noreturn]] void fail_on(std::string_view action, const fs::path& path);

/// An open file. Failures are std::system_error, whose message names the path.
class File {
 public:
  enum class Lock { held, busy, unsupported };

  /// `flags` are open()'s. A file that this creates gets `mode`, less the umask.
  File(fs::path path, int flags, mode_t mode = 0644);
  File(const File&) = delete;
  File& operator=(const File&) = delete;
  ~File();

  [[nodiscard]] int number() const { return number_; }
  [[nodiscard]] struct stat status() const;

  /// At most `limit` bytes from `offset` on.
  [[nodiscard]] std::string read(std::uint64_t offset = 0, std::size_t limit = SIZE_MAX) const;
  void write(std::string_view bytes) const;
  /// Network file systems report a failed write only here.
  void close();

  /// Takes one of the file's 2^62 locks, which the system releases when the file is closed or the process ends.
  Lock lock(std::uint64_t slot, std::chrono::duration<double> timeout);
  /// The same for `length` of them from `slot` on, without waiting. Their holder may lengthen them.
  Lock try_lock(std::uint64_t slot, std::uint64_t length);
  /// The length of another holder's lock on this slot, or 0.
  [[nodiscard]] std::uint64_t length_of_lock(std::uint64_t slot) const;

 private:
  fs::path path_;
  int number_;
  bool locked_ = false;
};

}  // namespace tilemint
