// Finds NVRTC, nvJitLink and tileiras, and identifies them without loading them.
#pragma once

#include <memory>
#include <optional>

#include "base/hash.hpp"
#include "base/os/filesystem.hpp"
#include "tilemint/target.hpp"

namespace tilemint::compiler {

struct Version {
  int major = 0;
  int minor = 0;

  [[nodiscard]] std::string text() const { return std::to_string(major) + "." + std::to_string(minor); }
  [[nodiscard]] int number() const { return 100 * major + minor; }
};

class SourceTree;

struct Library {
  fs::path path;
  int major = 0;
  Digest identity;  ///< Of its size and both ends, which hold the build's id and its symbol and section tables.
};

struct Toolkit {
  std::optional<Library> nvrtc;
  std::optional<Library> linker;
  std::optional<Library> assembler;     ///< tileiras. Its identity covers the ptxas and libnvvm that it uses.
  fs::path builtins;                    ///< NVRTC's companion, which it looks for by name alone.
  std::shared_ptr<SourceTree> headers;  ///< Null without NVRTC.
  bool has_libcudacxx = false;
  std::string searched;  ///< The places, for a message.

  /// These throw if it is missing.
  [[nodiscard]] const Library& require_nvrtc() const;
  [[nodiscard]] const Library& require_linker() const;
  [[nodiscard]] const Library& require_assembler() const;
};

/// The major version of CUDA that the installed driver is for: it loads no cubin of a later one. 0 if there is none.
int driver_major();

/// What the present settings find: the first NVRTC that knows this target, if one is given, and whose
/// cubins the driver can load. The result stays valid for good.
const Toolkit& toolkit(const Target& target = {});
/// The same for CUDA Tile, whose NVRTC may be another. It has both that and the assembler, or neither.
const Toolkit& cuda_tile_toolkit();

}  // namespace tilemint::compiler
