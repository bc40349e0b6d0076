// One file of entries, tuning records and problem lines: see docs/deployment.md. It names no path.
#pragma once

#include <filesystem>

#include "cache/entry.hpp"
#include "cache/record.hpp"

namespace tilemint::cache {

inline constexpr std::uint64_t max_bundle_bytes = std::uint64_t{1} << 32;

struct Bundle {
  std::string version;    ///< Of the library that made it.
  std::string templates;  ///< A hash of all that library's templates. Where it differs, some entries may be stale.
  std::string problems;
  std::vector<Record> records;
  std::vector<Entry> entries;
};

/// Whether these first bytes of a file are a bundle's.
bool starts_bundle(std::string_view bytes);

std::string encode(const Bundle& bundle);
/// Throws Unreadable unless every byte is sound.
Bundle decode_bundle(std::string_view bytes);

/// Also throws Unreadable for a file that cannot be read, or that any user can write to.
Bundle read_bundle(const std::filesystem::path& path);

}  // namespace tilemint::cache
