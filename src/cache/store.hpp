#pragma once

#include <vector>

#include "cache/folder.hpp"

namespace tilemint::cache {

/// The entries of a folder, shared by any number of processes. A fault of the folder or of an entry is a miss, or an
/// entry not written, and a warning: never an error. With an empty path, the store keeps nothing.
class Store {
 public:
  struct Listed {
    fs::path path;
    std::uint64_t bytes;
    std::pair<std::int64_t, std::int64_t> used;  ///< In seconds and nanoseconds.
  };

  /// Without a limit on its bytes, the store is only read.
  explicit Store(fs::path root, std::optional<std::uint64_t> limit = {}) : folder_(std::move(root)), limit_(limit) {}

  [[nodiscard]] const Folder& folder() const { return folder_; }

  /// Takes no lock. It marks the entry as used at most hourly, if it can.
  [[nodiscard]] std::optional<Entry> find(const Key& key) const;
  /// The same mark alone.
  void mark_used(const Key& key) const;

  /// Calls `visit` for each entry whose key begins so, until it returns true. Returns whether it did. It marks none.
  bool find_each(const Prefix& prefix, const std::function<bool(Entry&&)>& visit) const;
  /// The same for the entries with this content, from any compiler.
  bool find_each(const Digest& content, const std::function<bool(Entry&&)>& visit) const;

  /// Makes room first, by removing the entries that were used longest ago. False if it failed.
  bool put(const Entry& entry) const;  // NOLINT(modernize-use-nodiscard): it has warned
  /// The same, but a failure is a std::system_error.
  void put_or_throw(const Entry& entry) const;

  /// Every file that has the name and place of an entry.
  [[nodiscard]] std::vector<Listed> list() const;

  /// Removes the oldest entries until the rest fit, and returns those. A failure is a std::system_error.
  std::vector<Listed> shrink_to(std::uint64_t bytes) const;  // NOLINT(modernize-use-nodiscard)

  /// Null, with the reason in `fault`, if the file is not a sound entry of its name; and with none, if it is gone.
  static std::optional<Entry> read(const fs::path& path, std::string& fault, bool marks_use = false);

 private:
  [[nodiscard]] std::optional<Entry> read_or_warn(const fs::path& path, bool marks_use) const;
  bool find_by_digits(const Digest& content, std::size_t digits, const std::function<bool(Entry&&)>& visit) const;
  std::uint64_t evict(std::uint64_t limit, std::uint64_t goal, std::vector<Listed>& removed) const;

  Folder folder_;
  std::optional<std::uint64_t> limit_;
};

}  // namespace tilemint::cache
