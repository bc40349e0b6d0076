// File access. Failures are std::system_error, whose message names the path.
#pragma once

#include <vector>

#include "base/os/file_handle.hpp"

namespace tilemint {

/// At most `limit` bytes from `offset` on.
std::string read_file(const fs::path& path, std::uint64_t offset = 0, std::size_t limit = SIZE_MAX);

/// Its first bytes, to tell what it is. None if it is not a regular file, or cannot be read.
std::string peek_file(const fs::path& path, std::size_t limit);

/// A file that the user named. A failure is an Error, and so is a larger file.
std::string read_users_file(const fs::path& path, std::size_t most_mib);
/// The same, as clean_text.
std::string read_text(const fs::path& path, std::size_t most_mib = 64);

/// Writes under a temporary name and renames, so that readers see the old file or the whole new one. The temporary file
/// lies in `temporary_folder`, or else beside the other. An `exact_mode` overrules the umask.
void replace_file(const fs::path& path, std::string_view bytes, const fs::path& temporary_folder = {},
                  mode_t exact_mode = 0);

/// The same for a file that the user named, whose old bytes cannot be made again: they stay until the new ones are on
/// the disk. It follows links, keeps the file's owner and permissions, and writes straight into a pipe or a device. A
/// failure is an Error.
void replace_users_file(const fs::path& path, std::string_view bytes);

/// Creates the folder, and any missing parents, for this user alone.
void make_private_folder(const fs::path& folder);

/// The entries of a folder whose names begin with `prefix`, sorted. None if it cannot be read.
std::vector<fs::path> list_folder(const fs::path& folder, std::string_view prefix = "");

bool is_file(const fs::path& path);

}  // namespace tilemint
