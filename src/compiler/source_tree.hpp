// The headers in some include folders, as one consistent snapshot: each lookup goes to the disk once, and then keeps
// its answer, a miss too. So a cache key covers exactly the text that the compiler got.
#pragma once

#include <deque>
#include <map>
#include <mutex>
#include <string>
#include <vector>

#include "base/hash.hpp"
#include "base/os/filesystem.hpp"

namespace tilemint::compiler {

struct SourceFile {
  enum class Origin { user, builtin, toolkit };

  Origin origin = Origin::user;
  std::string name;       ///< For messages.
  std::string_view text;  ///< It is clean_text.
  Digest digest;          ///< Of the text.
  fs::path path{};        ///< Absolute; empty if it came from no file.
};

/// Refuses a user's source that has grown past the limits with the file of that name.
void check_source_size(std::size_t bytes, std::size_t files, std::string_view name);

/// Any number of threads may use it. Its files stay in place for as long as it lives.
class SourceTree {
 public:
  /// A lookup that found a file. The includer is null for a search of the folders.
  struct Edge {
    const SourceFile* includer;
    std::string name;
    const SourceFile* file;
  };

  SourceTree(SourceFile::Origin origin, const std::vector<fs::path>& folders);

  /// A file whose text is at hand. `path` is empty if it came from no file.
  const SourceFile& add(std::string text, std::string name, const fs::path& path = {});
  /// Makes a lookup find a file that was added.
  void add(const Edge& edge);

  /// The file of this name in the includer's folder, or without an includer in the first include folder that has one.
  /// Null if there is none. A file that is not text is refused.
  const SourceFile* find(const SourceFile* includer, const std::string& name);

  [[nodiscard]] std::vector<Edge> edges() const;
  /// The absolute paths of the include folders.
  [[nodiscard]] std::vector<fs::path> folders() const;

 private:
  struct Folder {
    fs::path path, as_given;
  };

  const SourceFile& keep(std::string text, std::string name, const fs::path& path);
  const SourceFile* open(const Folder& folder, const std::string& name);

  SourceFile::Origin origin_;
  std::vector<Folder> folders_;
  mutable std::mutex mutex_;
  std::deque<std::string> texts_;
  std::deque<SourceFile> files_;
  std::size_t bytes_ = 0;
  std::map<fs::path, const SourceFile*> by_real_path_;
  std::map<std::pair<const SourceFile*, std::string>, const SourceFile*> lookups_;
};

}  // namespace tilemint::compiler
