#include "base/os/filesystem.hpp"

#include <dirent.h>
#include <fcntl.h>
#include <sys/stat.h>
#include <unistd.h>

#include <algorithm>
#include <cerrno>
#include <functional>
#include <memory>
#include <random>
#include <system_error>

#include "base/fail.hpp"
#include "base/text.hpp"

namespace tilemint {
namespace {

void write_and_rename(const fs::path& path, const fs::path& temporary_folder, mode_t mode,
                      const std::function<void(const File&)>& fill) {
  std::random_device random;  // process numbers repeat across the machines and containers that share a folder
  const std::string name = fmt::format("{:08x}{:08x}.tmp", random(), random());
  const fs::path temporary = temporary_folder.empty() ? fs::path(path.string() + "." + name) : temporary_folder / name;
  File file(temporary, O_WRONLY | O_CREAT | O_EXCL, mode);
  try {
    fill(file);
    file.close();
    if (::rename(temporary.c_str(), path.c_str()) != 0) fail_on("write", path);
  } catch (...) {
    ::unlink(temporary.c_str());
    throw;
  }
}

/// What the old group might do is not for another. And the library trusts no file that any user can write to.
void copy_permissions(const struct stat& old, const File& file) {
  const bool keeps_group =
      ::fchown(file.number(), old.st_uid, old.st_gid) == 0 || ::fchown(file.number(), -1, old.st_gid) == 0;
  ::fchmod(file.number(), old.st_mode & (keeps_group ? 0775 : 0705));
}

}  // namespace

std::string read_file(const fs::path& path, std::uint64_t offset, std::size_t limit) {
  return File(path, O_RDONLY).read(offset, limit);
}

std::string peek_file(const fs::path& path, std::size_t limit) {
  try {
    return is_file(path) ? read_file(path, 0, limit) : "";
  } catch (const std::system_error&) {
    return "";
  }
}

std::string read_users_file(const fs::path& path, std::size_t most_mib) {
  const std::size_t limit = most_mib << 20;
  try {
    const File file(path, O_RDONLY);
    const bool may_fit = static_cast<std::size_t>(file.status().st_size) <= limit;  // a pipe or a device has no size
    std::string bytes = may_fit ? file.read(0, limit + 1) : "";
    if (!may_fit || bytes.size() > limit) refuse("{} is too large: the limit is {} MiB", path.string(), most_mib);
    return bytes;
  } catch (const std::system_error& error) {
    refuse("{}", error.what());
  } catch (const std::bad_alloc&) {
    fail(Status::out_of_memory, "{} is too large for the memory that this process may use", path.string());
  }
}

std::string read_text(const fs::path& path, std::size_t most_mib) {
  return clean_text(read_users_file(path, most_mib), path.string());
}

void replace_file(const fs::path& path, std::string_view bytes, const fs::path& temporary_folder, mode_t exact_mode) {
  write_and_rename(path, temporary_folder, 0644, [&](const File& file) {
    if (exact_mode != 0) ::fchmod(file.number(), exact_mode);
    file.write(bytes);
  });
}

void replace_users_file(const fs::path& path, std::string_view bytes) {
  try {
    struct stat old {};
    const bool exists = ::stat(path.c_str(), &old) == 0;
    if (!exists && errno != ENOENT) fail_on("write", path);
    if (exists && !S_ISREG(old.st_mode)) return File(path, O_WRONLY).write(bytes);
    fs::path real = path;
    while (fs::is_symlink(real)) real = real.parent_path() / fs::read_symlink(real);
    write_and_rename(real, real.has_parent_path() ? real.parent_path() : ".", exists ? 0600 : 0644,
                     [&](const File& file) {
                       if (exists) copy_permissions(old, file);
                       file.write(bytes);
                       if (::fsync(file.number()) != 0 && errno != EINVAL) fail_on("write", path);
                     });
  } catch (const std::system_error& error) {
    fail(Status::file_error, "cannot write {}: {}", path.string(), error.code().message());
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
  // A directory_iterator makes a path of every entry, which a warm start would notice.
  const std::unique_ptr<DIR, int (*)(DIR*)> listing(::opendir(folder.c_str()), ::closedir);
  while (const dirent* const entry = listing ? ::readdir(listing.get()) : nullptr) {
    const std::string_view name = entry->d_name;
    if (name.starts_with(prefix) && name != "." && name != "..") paths.push_back(folder / name);
  }
  std::ranges::sort(paths);
  return paths;
}

bool is_file(const fs::path& path) {
  std::error_code error;
  return fs::is_regular_file(path, error);
}

}  // namespace tilemint
