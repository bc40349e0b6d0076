// The file format of one cache entry: see docs/caching.md.
#pragma once

#include <optional>
#include <string>

#include "base/hash.hpp"

namespace tilemint::cache {

/// Keys cover it, so that two versions of the library can share a folder.
inline constexpr std::uint64_t entry_version = 1;
inline constexpr std::uint64_t max_entry_bytes = std::uint64_t{1} << 30;

struct Key {
  Digest content;   ///< What was compiled.
  Digest compiler;  ///< By which compiler; zero in an entry that serves for any.

  [[nodiscard]] std::string text() const { return content.hex() + "-" + compiler.hex(); }

  bool operator==(const Key&) const = default;
};

/// The first bytes of a key's content part.
using Prefix = std::array<std::uint8_t, 4>;

/// The lowest content that begins so.
inline Digest first_with(const Prefix& prefix) { return {{prefix[0], prefix[1], prefix[2], prefix[3]}}; }

struct Entry {
  Key key;
  std::string description;
  std::string payload;
};

std::string encode(const Entry& entry);
std::uint64_t encoded_bytes(const Entry& entry);

/// Whether a file that starts with these 16 bytes is an entry of a later format.
bool starts_newer_entry(std::string_view start);

/// Null, with the reason in `fault`, unless these bytes are exactly one whole entry.
std::optional<Entry> decode(std::string_view bytes, std::string& fault);

}  // namespace tilemint::cache
