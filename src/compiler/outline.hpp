// What must be known about a source to write the entry point of one of its kernels.
#pragma once

#include <set>

#include "compiler/declarations.hpp"
#include "compiler/source_tree.hpp"

namespace tilemint::compiler {

struct Outline {
  std::vector<Declaration> declarations;
  std::vector<std::string> type_words;  ///< The spellings of element types that it has, which may be its own names.
  std::vector<std::string>
      variables;  ///< The unqualified names of its device variables that are not const, among others.
  std::vector<std::string> builtin_headers;  ///< Those that it includes itself.
  std::vector<std::string> type_headers;     ///< Those of NVIDIA's narrow floats that it is known to include.
  bool is_preprocessed = false;
  bool uses_language = false;
  bool is_portable = false;     ///< It defines TILE_PORTABLE for the language.
  bool uses_toolkit = false;    ///< Its headers.
  bool uses_cuda_tile = false;  ///< It has code that only that toolchain can parse.

  /// Those of a file, or of the preprocessor's output. The tokens that lie in no body go to `outside_bodies`.
  void add(Tokens tokens, std::set<Token>* outside_bodies = nullptr);
  /// `file` is null for one that is left to the toolkit. Returns whether the file may declare kernels.
  bool note_include(std::string_view name, const SourceFile* file, bool is_by_user);

  static auto fields(auto& o) {
    return std::tie(o.declarations, o.type_words, o.variables, o.builtin_headers, o.type_headers, o.is_preprocessed,
                    o.uses_language, o.is_portable, o.uses_toolkit, o.uses_cuda_tile);
  }
};

/// Whether its declarations belong in an outline: it is the user's, or a built-in kernel's.
bool may_declare_kernels(const SourceFile& file);

}  // namespace tilemint::compiler
