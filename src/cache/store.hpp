#pragma once

#include <filesystem>

#include "cache/entry.hpp"

namespace tilemint::cache {

/// A folder of entries, shared by any number of processes. A fault of the folder or of an entry is a miss, or an entry
/// not written, and a warning: never an error. With an empty path, the store keeps nothing.
class Store {
 public:
  explicit Store(std::filesystem::path folder) : folder_(std::move(folder)) {}

  /// Takes no lock and writes nothing.
  [[nodiscard]] std::optional<Entry> find(const Key& key) const;

  /// An entry with this content from any compiler, for a machine that has none.
  [[nodiscard]] std::optional<Entry> find_any(const Digest& content) const;

  void put(const Entry& entry) const;

  [[nodiscard]] std::filesystem::path path_of(const Key& key) const;

 private:
  std::filesystem::path folder_;
};

}  // namespace tilemint::cache
