// The tuning records of a folder. They are the user's data, so nothing evicts them.
#pragma once

#include "cache/folder.hpp"
#include "cache/record.hpp"

namespace tilemint::cache {

std::vector<fs::path> list_records(const Folder& folder);

/// Throws Unreadable. Null if there is no such file.
std::optional<Record> read_record(const fs::path& path);

/// A fault is a warning, and returns null.
std::optional<Record> find_record(const Folder& folder, const std::string& file_name);

/// Adds to what the folder has. A damaged file is renamed, and one of a later format stays. A failure is a
/// std::system_error.
void merge_record(const Folder& folder, const Record& record);

/// Renames a damaged record, so that it is no longer read.
void quarantine(const fs::path& path);

}  // namespace tilemint::cache
