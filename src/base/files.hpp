// File access. Failures are std::system_error, whose message names the path.
#pragma once

#include <cstdint>
#include <filesystem>
#include <string>
#include <string_view>
#include <vector>

namespace tilemint {

namespace fs = std::filesystem;

/// At most `limit` bytes from `offset` on.
std::string read_file(const fs::path& path, std::uint64_t offset = 0, std::size_t limit = SIZE_MAX);

/// A file that the user named, as clean_text. A failure is an Error.
std::string read_text(const fs::path& path);

/// Writes under a temporary name and renames, so that readers see the old file or the whole new one.
void replace_file(const fs::path& path, std::string_view bytes);

/// Creates the folder, and any missing parents, for this user alone.
void make_private_folder(const fs::path& folder);

/// The entries of a folder whose names begin with `prefix`, sorted. None if it cannot be read.
std::vector<fs::path> list_folder(const fs::path& folder, std::string_view prefix = "");

bool is_file(const fs::path& path);

}  // namespace tilemint
