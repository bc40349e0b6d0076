// The file system that NVRTC sees. It opens no real header: each path that it tries is turned into a Lookup.
//
// NVRTC looks for a quoted name in the includer's folder, so each file gets a folder of its own, /tilemint/<number>,
// and the path tells who is asking. The answer to a lookup is a stub that includes the file from that folder.
#pragma once

#include <set>

#include "compiler/includes.hpp"
#include "compiler/request.hpp"

namespace tilemint::compiler {

inline constexpr std::string_view virtual_include_folder = "/tilemint/angled";
inline constexpr std::string_view virtual_entry = "/tilemint/builtin/instantiation";
/// For an outline, it is looked up only if the source has defined TILE_PORTABLE.
inline constexpr std::string_view portable_header = "tile/arch/sm80.cuh";

class VirtualFiles {
 public:
  struct Options {
    std::string language_macros;  ///< Lines of #define that the built-in headers need.
    fs::path source_folder;       ///< Unless it is empty, sources that have no file get one there, for a profiler.
    bool is_for_outline =
        false;  ///< The user's files are marked for marked_parts, and built-in headers lack their code.
  };

  VirtualFiles(std::shared_ptr<Includes> includes, Options options)
      : includes_(std::move(includes)), options_(std::move(options)) {}

  /// None if there is no file at that path. Otherwise that file, and the one that it includes.
  std::vector<VirtualFile> read(const std::string& path);

  /// Those that generated code includes in quotes, which it does under no #if.
  std::vector<VirtualFile> included_by_entry(std::string_view text);

  /// The text of generated code, with a name for messages.
  [[nodiscard]] std::string entry_text(const std::string& text) const;

 private:
  [[nodiscard]] std::string text_of(const SourceFile& file) const;
  [[nodiscard]] std::string as_file(const Digest& digest, const fs::path& name, std::string_view text) const;

  std::shared_ptr<Includes> includes_;
  Options options_;
  std::set<const SourceFile*> sent_;
};

/// The parts of the preprocessor's output that come from the user's files.
std::string marked_parts(std::string_view preprocessed);

}  // namespace tilemint::compiler
