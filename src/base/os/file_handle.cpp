#include "base/os/file_handle.hpp"

#include <fcntl.h>
#include <fmt/core.h>
#include <unistd.h>

#include <algorithm>
#include <cerrno>
#include <system_error>
#include <thread>
#include <utility>

#include "base/os/interrupt.hpp"

namespace tilemint {
namespace {

struct flock range_of(short kind, off_t first, off_t count) {
  struct flock range {};
  range.l_type = kind;
  range.l_start = first;
  range.l_len = count;
  return range;
}

/// These locks belong to the open file and not to the process, so that threads can use them too.
bool set_lock(int file, short kind, off_t first, off_t count) {
  struct flock range = range_of(kind, first, count);
  return ::fcntl(file, F_OFD_SETLK, &range) == 0;
}

}  // namespace

void fail_on(std::string_view action, const fs::path& path) {
  const int code = errno;
  throw std::system_error(code, std::generic_category(), fmt::format("cannot {} {}", action, path.string()));
}

File::File(fs::path path, int flags, mode_t mode)
    : path_(std::move(path)), number_(::open(path_.c_str(), flags | O_CLOEXEC, mode)) {
  if (number_ < 0) fail_on((flags & O_ACCMODE) == O_RDONLY ? "read" : "write", path_);
}

File::~File() {
  if (locked_) set_lock(number_, F_UNLCK, 0, 0);  // closing is not enough while a forked child has the file
  if (number_ >= 0) ::close(number_);
}

struct stat File::status() const {
  struct stat status {};
  if (::fstat(number_, &status) != 0) fail_on("read", path_);
  return status;
}

std::string File::read(std::uint64_t offset, std::size_t limit) const {
  if (::lseek(number_, static_cast<off_t>(offset), SEEK_SET) < 0 && offset > 0) fail_on("read", path_);
  const auto size = static_cast<std::uint64_t>(status().st_size);  // 0 for a pipe
  const std::size_t expected = size == 0 ? 1 << 16 : size - std::min(size, offset) + 1;
  std::string bytes;
  for (std::size_t have = 0;;) {
    if (have == bytes.size()) bytes.resize(std::min(limit, std::max(2 * have, expected)));
    const ssize_t count = have == limit ? 0 : ::read(number_, bytes.data() + have, bytes.size() - have);
    if (count < 0 && errno != EINTR) fail_on("read", path_);
    if (count < 0) check_interrupt();
    have += static_cast<std::size_t>(std::max<ssize_t>(count, 0));
    if (count != 0) continue;
    bytes.resize(have);
    return bytes;
  }
}

void File::write(std::string_view bytes) const {
  while (!bytes.empty()) {
    const ssize_t written = ::write(number_, bytes.data(), bytes.size());
    if (written < 0 && errno != EINTR) fail_on("write", path_);
    if (written < 0) check_interrupt();
    if (written > 0) bytes.remove_prefix(static_cast<std::size_t>(written));
  }
}

void File::close() {
  if (::close(std::exchange(number_, -1)) != 0) fail_on("write", path_);
}

File::Lock File::lock(std::uint64_t slot, std::chrono::duration<double> timeout) {
  using namespace std::chrono_literals;
  const auto deadline = std::chrono::steady_clock::now() + timeout;
  for (auto pause = 50us;; pause = std::min(2 * pause, 10000us)) {
    const Lock state = try_lock(slot, 1);
    if (state != Lock::busy || std::chrono::steady_clock::now() >= deadline) return state;
    std::this_thread::sleep_for(pause);
  }
}

File::Lock File::try_lock(std::uint64_t slot, std::uint64_t length) {
  if (!set_lock(number_, F_WRLCK, static_cast<off_t>(slot), static_cast<off_t>(length)))
    return errno == EAGAIN || errno == EACCES || errno == EINTR ? Lock::busy : Lock::unsupported;
  locked_ = true;
  return Lock::held;
}

std::uint64_t File::length_of_lock(std::uint64_t slot) const {
  struct flock range = range_of(F_WRLCK, static_cast<off_t>(slot), 1);
  return ::fcntl(number_, F_OFD_GETLK, &range) != 0 || range.l_type == F_UNLCK ? 0 : range.l_len;
}

}  // namespace tilemint
