// A snapshot of some source code with all the headers that it includes.
//
// The compiler sees only the snapshot, so the key covers exactly what is compiled. Includes are followed whatever #if
// surrounds them, and renamed by number, so that no path reaches the key.
#pragma once

#include <string>
#include <vector>

#include "base/os/filesystem.hpp"
#include "compiler/includes.hpp"

namespace tilemint::compiler {

struct SourceFile {
  std::string include_name;
  std::string shown_name;
  std::string text;
  fs::path path;  ///< Empty if it came from no file.
};

struct Sources {
  std::vector<SourceFile> files;          ///< The user's own; the first includes the rest.
  std::vector<std::string_view> builtin;  ///< The texts of the built-in kernels' headers that they include.
  std::vector<std::string> outside;       ///< Includes that were not found, and so are left to the toolkit.
  BuiltinHeaders headers;
  bool uses_language = false;
  Digest digest;  ///< Of the files and the headers.
};

/// `text` is clean_text. `path` is empty if it came from no file.
Sources snapshot(const std::string& text, std::string shown_name, const fs::path& path,
                 const std::vector<fs::path>& folders);

/// A hash of the headers in `folders` that these includes reach, directly or not.
Digest hash_headers(const std::vector<std::string>& includes, const std::vector<fs::path>& folders);

}  // namespace tilemint::compiler
