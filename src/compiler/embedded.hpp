// The files of kernels_templates/, which the build puts into the library.
#pragma once

#include <span>
#include <string_view>

namespace tilemint::compiler {

/// Both strings are followed by a zero byte.
struct EmbeddedFile {
  std::string_view name;
  std::string_view text;
};

std::span<const EmbeddedFile> embedded_files();

}  // namespace tilemint::compiler
