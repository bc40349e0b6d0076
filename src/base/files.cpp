#include "base/files.hpp"

#include <fcntl.h>
#include <sys/stat.h>
#include <unistd.h>

#include <algorithm>
#include <cerrno>
#include <random>
#include <system_error>
#include <utility>

#include "base/fail.hpp"
#include "base/text.hpp"

namespace tilemint {
namespace {

[[noreturn]] void fail_on(std::string_view action, const fs::path& path) {
  const int code = errno;
  throw std::system_error(code, std::generic_category(), fmt::format("cannot {} {}", action, path.string()));
}

class Descriptor {
 public:
  explicit Descriptor(int number) : number_(number) {}
  Descriptor(const Descriptor&) = delete;
  Descriptor& operator=(const Descriptor&) = delete;
  ~Descriptor() { close(); }

  [[nodiscard]] int number() const { return number_; }
  /// Network file systems report a failed write only here.
  bool close() { return number_ < 0 || ::close(std::exchange(number_, -1)) == 0; }

 private:
  int number_;
};

void write_all(Descriptor& file, std::string_view bytes, const fs::path& path) {
  while (!bytes.empty()) {
    const ssize_t written = ::write(file.number(), bytes.data(), bytes.size());
    if (written < 0 && errno != EINTR) fail_on("write", path);
    if (written > 0) bytes.remove_prefix(static_cast<std::size_t>(written));
  }
  if (!file.close()) fail_on("write", path);
}

}  // namespace

std::string read_file(const fs::path& path, std::uint64_t offset, std::size_t limit) {
  const Descriptor file(::open(path.c_str(), O_RDONLY | O_CLOEXEC));
  if (file.number() < 0) fail_on("read", path);
  if (offset > 0 && ::lseek(file.number(), static_cast<off_t>(offset), SEEK_SET) < 0) fail_on("read", path);
  std::string bytes;
  while (bytes.size() < limit) {
    const std::size_t have = bytes.size();
    bytes.resize(have + std::min(limit - have, std::max<std::size_t>(have, 1 << 17)));
    const ssize_t count = ::read(file.number(), bytes.data() + have, bytes.size() - have);
    if (count < 0 && errno != EINTR) fail_on("read", path);
    bytes.resize(have + static_cast<std::size_t>(std::max<ssize_t>(count, 0)));
    if (count == 0) break;
  }
  return bytes;
}

std::string read_text(const fs::path& path) {
  constexpr std::size_t limit = std::size_t{1} << 28;  // stops at a device such as /dev/zero
  try {
    const std::string bytes = read_file(path, 0, limit);
    if (bytes.size() == limit) refuse("{} is too large: a text file has less than 256 MiB", path.string());
    return clean_text(bytes, path.string());
  } catch (const std::system_error& error) {
    refuse("{}", error.what());
  }
}

void replace_file(const fs::path& path, std::string_view bytes) {
  std::random_device random;  // process numbers repeat across the machines and containers that share a folder
  const fs::path temporary = fmt::format("{}.{:08x}{:08x}.tmp", path.string(), random(), random());
  Descriptor file(::open(temporary.c_str(), O_WRONLY | O_CREAT | O_EXCL | O_CLOEXEC, 0644));
  if (file.number() < 0) fail_on("write", path);
  try {
    write_all(file, bytes, path);
    if (::rename(temporary.c_str(), path.c_str()) != 0) fail_on("write", path);
  } catch (...) {
    ::unlink(temporary.c_str());
    throw;
  }
}

void make_private_folder(const fs::path& folder) {
  if (::mkdir(folder.c_str(), 0700) == 0 || errno == EEXIST) return;
  if (errno != ENOENT || !folder.has_parent_path() || folder.parent_path() == folder) fail_on("create", folder);
  make_private_folder(folder.parent_path());
  if (::mkdir(folder.c_str(), 0700) != 0 && errno != EEXIST) fail_on("create", folder);
}

std::vector<fs::path> list_folder(const fs::path& folder, std::string_view prefix) {
  std::vector<fs::path> paths;
  std::error_code error;
  for (fs::directory_iterator entry(folder, error); !error && entry != fs::directory_iterator();
       entry.increment(error)) {
    if (entry->path().filename().native().starts_with(prefix)) paths.push_back(entry->path());
  }
  std::ranges::sort(paths);
  return paths;
}

bool is_file(const fs::path& path) {
  std::error_code error;
  return fs::is_regular_file(path, error);
}

}  // namespace tilemint
