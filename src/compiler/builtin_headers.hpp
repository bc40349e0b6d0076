// The headers that lie inside the library: the language, the built-in kernels, and the standard headers.
#pragma once

#include "compiler/source_tree.hpp"

namespace tilemint::compiler {

/// Any of them, by its path in kernels_templates/. Null if there is none.
const SourceFile* find_embedded(std::string_view name);
/// A header of the language or of a built-in kernel, which source may include by that path.
const SourceFile* find_builtin(std::string_view name);

inline bool is_of_language(std::string_view name) { return name.starts_with("tile/"); }

/// Of the names and texts of these built-in headers.
Digest builtin_digest(const std::vector<std::string_view>& names);
/// The same of all of them.
Digest embedded_digest();

}  // namespace tilemint::compiler
